"""What the adapters around other libraries share: loading the library, and choosing among a file's tables."""

from importlib import import_module
from types import ModuleType

from ipod_cli.data.notes import Note, counted, first_few, inform
from ipod_cli.errors import InputError, MissingExtraError
from ipod_cli.options.data import InputOptions


def library(module: str, format: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(format, extra) from None


def chosen(names: list[str], options: InputOptions, preferred: str | None = None) -> tuple[str, list[Note]]:
    """The one that --table names or numbers. By default the preferred one, or else the first."""
    if not names:
        raise InputError("the file holds no table or matrix of numbers")
    asked = options.table or (preferred if preferred in names else 1)
    if str(asked) not in names and not (isinstance(asked, int) and asked <= len(names)):
        raise InputError(
            f"--table {asked} is not among the {counted(len(names), 'table')}: {first_few(names)}"
        )
    name = names[asked - 1] if isinstance(asked, int) and str(asked) not in names else str(asked)
    others = [other for other in names if other != name]
    return name, [inform("several_tables", f"read {name}; --table picks another", others)] if others else []
