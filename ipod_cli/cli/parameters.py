"""Turn the declared options into click's, and list them in the help by section."""

from collections.abc import Callable, Collection
from dataclasses import Field
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ipod_cli.options.declaration import Declaration, OptionSet, declaration_of, flags_of, kinds_of, offered
from ipod_cli.results.store.folder import named_folder

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

DATA = click.Path(allow_dash=True, readable=False)
"""A data file or `-`. It is checked when it is read, so that one bad input doesn't stop a batch."""


class _Folder(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(named_folder(value), param, ctx)


_SECTIONS = ("Options", "Factors", "Output", "Preparing", "Reading", "Running")
_PATHS = {
    "DIR": _Folder(file_okay=False, path_type=Path),
    "FILE": click.Path(dir_okay=False, exists=True, path_type=Path),
    "COLUMN|FILE": click.Path(readable=False),
    "COLUMNS|FILE": click.Path(readable=False),
}
"""What these metavars stand for. A path type also makes the shell complete file names."""


class SectionOption(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *args: Any, section: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.section = section


class Command(click.Command):
    """Its help gives `examples`, then the options by section."""

    def __init__(self, *args: Any, examples: tuple[str, ...] = (), **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.examples = examples

    def option_sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in _SECTIONS}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "section", "Options")].append(record)
        return {title: records for title, records in sections.items() if records}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {example}\n" for example in self.examples))
        for title, records in self.option_sections(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=24)


class NumberOr(click.ParamType):  # type: ignore[type-arg]
    """A number, or one of a few words."""

    name = "number"

    def __init__(self, number: Callable[[str], float], **words: object) -> None:
        self._number = number
        self._words = words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._words[value] if value in self._words else self._number(value)
        except ValueError:
            kind = "a whole number" if self._number is int else "a number"
            self.fail(f"{value!r} is not {', '.join(self._words)} or {kind}.", param, ctx)


def takes(*, also: Collection[str] = (), without: Collection[str] = (), **sets: type[OptionSet]) -> Decorator:
    """Give a command the options of these sets. It receives each set, filled in, under its name here."""
    entries = offered(*sets.values(), also=also, without=without)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def call(**values: Any) -> Any:
            given = {name: values.pop(name) for name in entries if name in values}
            for name, entry in entries.items():
                if entry.default is True:  # Its flag switches it off.
                    given[name] = not given[name]
            return command(**values, **{name: each.of(given) for name, each in sets.items()})

        for entry in reversed(entries.values()):
            if declared := declaration_of(entry):
                _click_option(entry, declared)(call)
        return call

    return decorate


def _click_option(entry: Field[Any], declared: Declaration) -> Decorator:
    flags, (types, words) = flags_of(entry), kinds_of(entry)
    settings: dict[str, Any] = {"default": entry.default, "multiple": types == [tuple]}
    if types == [bool] and entry.default is None:
        flags = flags if declared.flags else [f"{flags[0]}/--no-{flags[0].removeprefix('--')}"]
    elif types == [bool]:
        settings = {"is_flag": True}
    elif not types:
        settings["type"] = click.Choice(words)
    elif words:
        settings["type"] = NumberOr(types[0], **{word: word for word in words})
    elif declared.auto:
        settings["type"] = NumberOr(types[0], auto=None)
    else:
        settings["type"] = _PATHS.get(declared.metavar or "", str if types == [tuple] else types[0])
    settings |= {"help": declared.help, "metavar": declared.metavar, "section": declared.section}
    return click.option(*flags, entry.name, cls=SectionOption, **settings)


sources_argument = click.argument("sources", metavar="DATA...", nargs=-1, required=True, type=DATA)
result_argument = click.argument("folder", metavar="RESULT", type=_PATHS["DIR"])


def output_option(*names: str, **settings: Any) -> Decorator:
    """A command's own choice of what it prints."""
    return click.option(*names, cls=SectionOption, section="Output", **settings)
