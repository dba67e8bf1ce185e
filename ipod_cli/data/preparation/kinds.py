"""Choose each variable's kind, and find the values that its kind reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.names import matching, positions_of, split_names
from ipod_cli.data.notes import Note, first_few, inform
from ipod_cli.data.preparation.statistics import by_columns, skewness, spaced
from ipod_cli.data.preparation.transforms import as_counts, composition
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.estimators.latent.cells import CONTINUOUS, Cells, Measurement
from ipod_cli.estimators.latent.kinds import LEAST_PARTS
from ipod_cli.options.data import DIFFERENCING, KIND_OPTIONS, InputOptions
from ipod_cli.runtime.workers import Workers

_FOR_COUNTS = frozenset({"none", "log1p", "clr"})
_FOR_VALUES = DIFFERENCING | {"log-entropy"}
"""These ask for values as such. A price that moves by a few ticks is still a price."""
_MOST_LEVELS, _ROWS_PER_LEVEL = 11, 4
"""The longest scale in common use runs from 0 to 10."""
_LEAST_PILE, _PILE_RATIO = 0.05, 3
"""A pile holds this share of the values, and this many times as many as any other value."""
_SCREENED_ROWS = 400


def measure(
    inputs: Table, table: Table, settled: Mapping[str, str], options: InputOptions, workers: Workers
) -> tuple[Measurement, Cells] | tuple[None, None]:
    """Neither, if no variable is latent. `inputs` hold the table's rows before the transforms."""
    names, transforms = table.names, set(options.transform)
    kinds = (
        np.array([settled[name] for name in names]) if settled else _chosen(inputs, table, options, workers)
    )
    is_count = kinds == "counts"
    if is_count.any() and not transforms <= _FOR_COUNTS:
        raise InputError("--counts takes the counts themselves, so --transform may only be log1p or clr")
    if is_count.any():
        has_depth = is_count & ("clr" in transforms or is_count.sum() >= LEAST_PARTS)
    else:
        has_depth = _parts(inputs, table) if "clr" in transforms else is_count
    if (kinds == CONTINUOUS).all() and not has_depth.any():
        return None, None
    values = recorded(inputs, table, kinds.tolist(), options.transform).values
    from ipod_cli.estimators.sample.order import canonical_order

    panel = table.rows.panel
    has_covariates = bool(options.covariates or (table.rows.subject and panel and panel.sizes.max() > 1))
    # EM would magnify the rounding that another order of the rows brings.
    in_order = values[canonical_order(values, workers)]
    measurement = Measurement.learn(in_order, kinds.tolist(), has_depth, has_covariates)
    return measurement, measurement.read(values)


def note_coarse(inputs: Table, table: Table, options: InputOptions, workers: Workers) -> list[Note]:
    """Name the variables that would be latent without --lags."""
    coarse = table.names_of(_chosen(inputs, table, options, workers) != CONTINUOUS)
    message = "--lags takes as continuous the answers, counts and censored values"
    return [inform("taken_as_continuous", message, coarse)] if coarse else []


def _chosen(inputs: Table, table: Table, options: InputOptions, workers: Workers) -> NDArray[np.str_]:
    kinds, transforms = np.full(len(table.names), CONTINUOUS, object), set(options.transform)
    if not transforms & _FOR_VALUES:
        kinds[:] = _by_ties(table.values, workers)
        if transforms <= _FOR_COUNTS:
            kinds[_are_counts(inputs, table, transforms)] = "counts"
        kinds[np.isin(table.names, [*table.description.ordinal])] = "ordinal"
    for kind, chosen in _named(table.names, options).items():
        kinds[chosen] = kind
    return kinds.astype(str)


def recorded(inputs: Table, table: Table, kinds: Sequence[str], transforms: Sequence[str]) -> Table:
    """The transformed table, but with counts as they were before."""
    is_count = np.array(kinds) == "counts"
    if not is_count.any():
        return table
    counts = inputs.at(table.rows.positions).values
    if "clr" in transforms:
        parts = composition(counts) | np.isin(inputs.names, table.names_of(is_count))
        counts = as_counts(
            np.where(parts & ~np.isin(inputs.names, table.names_of(~is_count)), counts, np.nan)
        )
    table = replace(
        table, values=np.where(is_count, counts[:, positions_of(table.names, inputs.names)], table.values)
    )
    if (negative := (table.values < 0) & is_count).any():
        raise InputError(f"{table.first_cell(negative)}, which is no count: correct it, or give --continuous")
    return table


def shared_kind(kinds: Sequence[str]) -> str:
    """For a variable that groups would read differently: the kind that asks least of its values."""
    return min(kinds, key=("counts", "ordinal", "censored", CONTINUOUS).index)


def _named(names: list[str], options: InputOptions) -> dict[str, Mask]:
    """A name outranks a wildcard, so that `--ordinal '*' --continuous age` says what it seems to."""
    given = {kind: patterns for kind in KIND_OPTIONS if (patterns := getattr(options, kind))}
    chosen = {kind: matching(names, patterns) for kind, patterns in given.items()}
    by_name = {kind: np.isin(names, split_names(patterns, names)) for kind, patterns in given.items()}
    is_named = np.any([np.zeros(len(names)), *by_name.values()], axis=0)
    chosen = {kind: np.where(is_named, by_name[kind], chosen[kind]) for kind in given}
    if (clashes := sum(chosen.values(), np.zeros(len(names))) > 1).any():
        raise InputError(f"more than one kind was given for {first_few(np.array(names)[clashes].tolist())}")
    return chosen


def check_kind_options(table: Table, options: InputOptions, is_latent: bool) -> None:
    """Before any column is left out, each pattern must match one."""
    for kind in KIND_OPTIONS:
        if patterns := getattr(options, kind):
            if not is_latent and kind != CONTINUOUS:
                raise InputError(
                    f"--{kind} does not go with --plain, --forecast, --horizon, --lags, --between or "
                    "compare, which take values as they are"
                )
            matching([*table.names, *table.description.omitted], patterns, f"--{kind}")


def _by_ties(values: Floats, workers: Workers) -> list[str]:
    """Ordinal for a few recurring levels, and censored for a pile at the minimum."""
    levels, at_floor, _, _ = by_columns(_ties, values[spaced(len(values), _SCREENED_ROWS)], workers)
    suspects = np.flatnonzero((levels <= _MOST_LEVELS) | (at_floor > 1))
    levels, at_floor, most_above, observed = by_columns(_ties, values, workers, suspects)
    is_graded = (levels <= 2) | ((levels <= _MOST_LEVELS) & (observed >= _ROWS_PER_LEVEL * levels))
    is_piled = at_floor > np.maximum(_LEAST_PILE * observed, _PILE_RATIO * most_above)
    kinds = np.full(values.shape[1], CONTINUOUS, object)
    kinds[suspects] = np.select([is_graded, is_piled], ["ordinal", "censored"], CONTINUOUS)
    return kinds.tolist()


def _ties(values: Floats) -> Floats:
    """Each column's counts: of levels, and of cells at the least, at the commonest other, and in all."""
    ordered, rows = np.sort(values.T), np.arange(len(values))
    is_observed = ~np.isnan(ordered)
    is_new = (np.diff(ordered, prepend=-np.inf) > 0) & is_observed
    run_lengths = (rows + 1 - np.maximum.accumulate(rows * is_new, axis=1)) * is_observed
    is_least = ordered == ordered[:, :1]
    return np.array(
        [
            is_new.sum(axis=1),
            is_least.sum(axis=1),
            (run_lengths * ~is_least).max(axis=1),
            is_observed.sum(axis=1),
        ]
    )


def _are_counts(inputs: Table, table: Table, transforms: set[str]) -> Mask:
    """The whole numbers from 0 up, if they make up the table and are not answers on a scale."""
    none, columns = np.zeros(len(table.names), bool), positions_of(table.names, inputs.names)
    some = inputs.values[spaced(len(inputs.values), _SCREENED_ROWS)]
    if "clr" not in transforms and _are_whole(some)[columns].mean() < 0.9:
        return none
    values = inputs.at(table.rows.positions).values[:, columns]
    if "clr" in transforms:  # Proportions with zeros were counts once.
        parts = _parts(inputs, table)
        return parts & ((values[:, parts] == 0).any() or _are_whole(values[:, parts]).all())
    is_whole = _are_whole(values)
    whole = values[:, is_whole]
    greatest = np.fmax.reduce(whole, initial=0)
    # Many people give a scale's last answer, while the greatest count is seldom matched.
    is_unbounded = greatest.max(initial=0) >= _MOST_LEVELS and np.median((whole == greatest).sum(axis=0)) <= 2
    # Rounded intensities are whole numbers too, but never 0.
    is_likely = is_unbounded and (
        "log1p" in transforms or ((whole == 0).any() and np.median(skewness(whole)) > 1)
    )
    return is_whole & bool(is_likely)


def _parts(inputs: Table, table: Table) -> Mask:
    """Which of the table's variables clr took for parts of the composition."""
    return composition(inputs.values)[positions_of(table.names, inputs.names)]


def _are_whole(values: Floats) -> Mask:
    return ~((values < 0) | (values > np.floor(values))).any(axis=0)
