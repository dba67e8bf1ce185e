"""Give groups one set of variables, so that their networks answer the same question."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.notes import Note, counted, inform, warn
from ipod_cli.data.preparation.kinds import shared_kind
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.preparation.statistics import by_columns, variance
from ipod_cli.data.table.labelled import Table
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Offer:
    """What one group could use."""

    squares: dict[str, float]
    """The sum of squared deviations of each usable variable, before any unit-norm step."""
    refused: set[str]
    """The columns that it has values for, yet can't use."""
    kinds: dict[str, str]

    @classmethod
    def of(cls, table: Table, options: InputOptions, is_latent: bool, workers: Workers) -> Self:
        # Which rows have gaps depends on the variables that are kept, so those rules wait.
        missing = options.missing if options.missing == "drop-columns" else "fill"
        prepared = prepare(
            table, replace(options, top=None, missing=missing), workers, kinds={} if is_latent else None
        )
        assert prepared.preparation is not None
        divisors = prepared.preparation.divisors()
        squares: Floats = len(prepared.values) * by_columns(variance, prepared.values, workers)
        squares *= np.array([divisors[name] for name in prepared.names]) ** 2
        present = table.names_of(~np.isnan(np.fmax.reduce(table.values)))
        refused, kinds = set(present).difference(prepared.names), prepared.preparation.kinds
        return cls(
            dict(zip(prepared.names, squares, strict=True)),
            refused,
            dict(zip(prepared.names, kinds, strict=True)),
        )


@dataclass(frozen=True)
class Shared:
    names: list[str] | None
    """None leaves each group its own."""
    notes: tuple[Note, ...] = ()
    kinds: dict[str, str] = field(default_factory=dict)


def common_variables(offers: Sequence[Offer], top: int | None) -> Shared:
    """Those that every group can use or, of these, the `top` that vary most within the groups."""
    offered = _offered(offers)
    shared = _leaving_out(offers, {name for name in offered if any(name not in o.squares for o in offers)})
    if not top or top >= len(names := shared.names or []):
        return shared
    ranked = sorted(names, key=lambda name: -sum(offer.squares[name] for offer in offers))
    message = f"kept the {top:,} columns of largest variance within the groups, leaving out"
    return Shared(ranked[:top], (*shared.notes, inform("top_columns", message, ranked[top:])), shared.kinds)


def _common_kinds(offers: Sequence[Offer]) -> dict[str, str]:
    """One for each variable, in all the groups that have it."""
    return {
        name: shared_kind([o.kinds[name] for o in offers if name in o.kinds]) for name in _offered(offers)
    }


def batch_variables(offers: Sequence[Offer], top: int | None) -> Shared:
    """The same, but without `top` a column that a group lacks altogether stays in the others.

    Groups that would lose most of their variables, as firms with their own products would, share none.
    """
    offered = _offered(offers)
    refused = set().union(*(offer.refused for offer in offers)).intersection(offered)
    shared = common_variables(offers, top) if top else _leaving_out(offers, refused)
    if 2 * len(shared.names or []) > min(len(offered), top or len(offered)):
        return shared
    return Shared(
        None, (inform("own_variables", "the groups have too few variables in common to share them"),)
    )


def _offered(offers: Sequence[Offer]) -> list[str]:
    return list(dict.fromkeys(name for offer in offers for name in offer.squares))


def _leaving_out(offers: Sequence[Offer], lost: set[str]) -> Shared:
    offered = _offered(offers)
    message = f"left out of every group {counted(len(lost), 'column')} that some group can't use"
    notes = [warn("unshared_columns", message, [name for name in offered if name in lost])] if lost else []
    return Shared([name for name in offered if name not in lost], tuple(notes), _common_kinds(offers))
