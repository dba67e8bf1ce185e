"""How an option is declared: as a field of a frozen dataclass, with `option` for its default.

The command line, its reference, the Python keywords and the scikit-learn parameters all read these fields.
The annotation gives the kind: a `bool` is a flag, a `Literal` a choice, and a tuple may be repeated.
It is read at run time, so a named `Literal` is a plain assignment and not a `type` statement.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, field, fields
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from ipod_cli.errors import InputError

_LARGEST = 10**15
"""Beyond any count, yet exact as a float and far from overflowing a 64-bit integer."""


@dataclass(frozen=True, kw_only=True)
class Declaration:
    help: str
    metavar: str | None = None
    section: str = "Options"
    """Its heading in the help."""
    flags: str = ""
    """Its spellings, where they are not the field's name with dashes. The last one appears in errors."""
    least: float = -_LARGEST
    most: float = _LARGEST
    auto: bool = False
    """The command line spells None as `auto`."""
    on_request: bool = False
    """Only the commands that ask for it by name take it."""


def option(default: object, help: str, metavar: str | None = None, **details: Any) -> Any:
    """A dataclass field. `details` are the other fields of `Declaration`."""
    return field(default=default, metadata={"option": Declaration(help=help, metavar=metavar, **details)})


def declaration_of(entry: Field[Any]) -> Declaration | None:
    """None for a plain field, which only Python callers can set."""
    return entry.metadata.get("option")


def flags_of(entry: Field[Any]) -> list[str]:
    declared = declaration_of(entry)
    return declared.flags.split() if declared and declared.flags else [f"--{entry.name.replace('_', '-')}"]


def kinds_of(entry: Field[Any]) -> tuple[list[Any], list[str]]:
    """The types that a field takes, apart from None, and the words."""
    members = get_args(entry.type) if get_origin(entry.type) in (Union, UnionType) else (entry.type,)
    types = [get_origin(member) or member for member in members]
    words = [word for member in members if get_origin(member) is Literal for word in get_args(member)]
    return [kind for kind in types if kind not in (Literal, NoneType)], words


@dataclass(frozen=True, kw_only=True)
class OptionSet:
    """Checks each field against its declaration. A subclass adds the checks that span several."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From those of the given values that are its fields."""
        return cls(**{entry.name: given[entry.name] for entry in fields(cls) if entry.name in given})

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, declared = getattr(self, entry.name), declaration_of(entry)
            flag, (types, words) = flags_of(entry)[-1], kinds_of(entry)
            if types == [tuple]:
                items = [value] if isinstance(value, str | os.PathLike | int | float) else value or ()
                object.__setattr__(self, entry.name, tuple(map(str, items)))
            elif declared is None or value is entry.default:
                continue
            elif words and not types and value not in words:
                raise InputError(f"{flag} must be one of {', '.join(words)}, not {value!r}")
            elif types in ([int], [float]) and value is not None and value not in words:
                _check_number(flag, value, types[0], declared)


def _check_number(flag: str, value: Any, kind: type, declared: Declaration) -> None:
    if not hasattr(value, "__index__" if kind is int else "__float__"):
        raise InputError(f"{flag} must be a {'whole ' * (kind is int)}number, not {value!r}")
    if value > declared.most:
        raise InputError(f"{flag} must be at most {declared.most:,}")
    if not value >= declared.least:
        raise InputError(f"{flag} must be at least {declared.least:,}, not {value}")


@dataclass(frozen=True, kw_only=True)
class Seeded(OptionSet):
    seed: int = option(
        0, "The seed of all random draws. By default 0.", "N", section="Running", least=0, most=2**128
    )


@dataclass(frozen=True, kw_only=True)
class Dynamics(OptionSet):
    """These steer both the preparation and the estimator."""

    forecast: bool = option(
        False,
        "Estimate the matrix of the row after the last, with volatilities and betas that move.",
        on_request=True,
    )
    horizon: int = option(
        1,
        "Give the matrix of the sum of the next H rows, with their lagged covariances. By default 1.",
        "H",
        least=1,
        most=10_000,
        on_request=True,
    )
    lags: int = option(
        0,
        "Also find the links from up to N rows earlier. The edges are then those of the innovations.",
        "N",
        least=0,
        most=100,
        on_request=True,
    )


def offered(
    *sets: type[OptionSet], also: Collection[str] = (), without: Collection[str] = ()
) -> dict[str, Field[Any]]:
    """The fields that a command or a function takes. One that several sets inherit counts once."""
    every = {entry.name: entry for each in sets for entry in fields(each)}
    on_request = {name for name, entry in every.items() if (it := declaration_of(entry)) and it.on_request}
    left_out = on_request.difference(also).union(without)
    return {name: entry for name, entry in every.items() if name not in left_out}


def keyword(entry: Field[Any]) -> Parameter:
    """The field as a parameter of a signature."""
    return Parameter(entry.name, Parameter.KEYWORD_ONLY, default=entry.default, annotation=entry.type)


def split_commas(items: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for item in items for part in item.split(",") if part.strip())
