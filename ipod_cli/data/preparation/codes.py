"""Numbers that stand for "missing" without saying so, such as 99 among answers from 1 to 5."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.notes import first_few
from ipod_cli.data.preparation.statistics import Ranges, by_columns
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.runtime.workers import Workers

_NINES = [10**digits - 1 + tail for digits in range(1, 10) for tail in (0, 0.9, 0.99)]
_USUAL = np.round([*_NINES, *(-code for code in _NINES), -999.25, 97, 98, 997, 998, 9997, 9998], 2)
_MOST_CODES = 4
# The empty stretch between a code and the other values, as a multiple of their range.
_FAR_IF_USUAL, _FAR, _NEAR = 0.5, 3, 0.25


def refuse_codes(table: Table, ranges: Ranges, keep: Sequence[str], workers: Workers) -> None:
    """Stop at a value that recurs far outside the rest of its columns, unless it is ordinary in others."""
    if "*" in keep:
        return
    kept = [_rounded(float(value)) for value in keep]
    typed = np.flatnonzero(_could_be_code(ranges.low) | _could_be_code(ranges.high))
    cells: Counter[float] = Counter()
    columns = defaultdict(list)
    for column in typed[by_columns(_has_void, table.values, workers, typed)]:
        for code, count in _outlying(table.values[:, column]):
            cells[code] += count
            columns[code].append(column)
    codes = [
        code
        for code in sorted(cells)
        if _rounded(code) not in kept
        and cells[code] >= _least_count(code, len(typed))
        and cells[code] > _ordinary_cells(code, table.values, columns[code], workers)
    ]
    if codes:
        spelt = [repr(_rounded(code)).removesuffix(".0") for code in codes]
        names = [table.names[column] for column in sorted({c for code in codes for c in columns[code]})]
        raise InputError(
            f"{' and '.join(spelt)} {'lies' if len(codes) == 1 else 'lie'} far outside the other values of "
            f"{first_few(names)}, like a code for a gap: give {' '.join(f'--na-value={c}' for c in spelt)} "
            f"if so, or else {' '.join(f'--keep-value={c}' for c in spelt)}"
        )


def _is_usual(values: Floats) -> Mask:
    return np.isin(np.round(values, 2), _USUAL) & np.isclose(values, np.round(values, 2), rtol=1e-7)


def _could_be_code(values: Floats) -> Mask:
    """People type codes, whereas the logarithm of a pseudocount has many digits. Zero is a value."""
    return (values != 0) & (values == np.round(values)) | _is_usual(values)


def _rounded(code: float) -> float:
    """As it was typed, before single precision gave it more digits."""
    return round(code, 2)


def _has_void(values: Floats) -> Mask:
    """Whether a column has an empty stretch that is wide enough to hold codes apart."""
    steps = np.nan_to_num(np.diff(np.sort(values, axis=0), axis=0))
    usual = _is_usual(np.fmin.reduce(values)) | _is_usual(np.fmax.reduce(values))
    wide = steps.max(axis=0) >= steps.sum(axis=0) * np.where(usual, 1 / 4, 1 / 2)
    return wide & (np.count_nonzero(steps, axis=0) > 1)


def _outlying(column: Floats) -> Iterator[tuple[float, int]]:
    """The few values beyond the widest empty stretch that could be codes, and how often each occurs."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    above = np.arange(len(values)) > np.diff(values).argmax()
    # A low value that is not negative is a floor, such as a limit of detection.
    for side in (above, ~above & (values[~above][-1] < 0)):
        if not 0 < side.sum() <= _MOST_CODES or len(rest := values[~side]) < 2:
            continue
        distances = np.maximum(values - rest[-1], rest[0] - values) / np.ptp(rest)
        # Few rows leave wide stretches empty by chance.
        usual = _is_usual(values) & (distances >= max(_FAR_IF_USUAL, 40 / counts[~side].sum()))
        # Among few values a far one may be a dose, unless the others are the steps of a scale.
        is_telling = len(rest) > _MOST_CODES or (
            (np.diff(rest) == 1).all() and counts[side].sum() < len(column) / 4
        )
        other = _could_be_code(values) & (distances >= _FAR) & (counts >= 3) & is_telling
        yield from zip(values[usual | other].tolist(), counts[usual | other].tolist(), strict=True)


def _least_count(code: float, columns: int) -> int:
    """Among many columns of counts some end at 9 or 99 by chance, but no tail ends at −999."""
    return 1 if code <= -99 else (2 if code >= 90 else 3) + columns // 100


def _ordinary_cells(code: float, values: Floats, outlying: list[int], workers: Workers) -> int:
    """How many cells hold `code` in the other columns, with other values near it."""

    def count(block: Floats) -> Floats:
        holds = block == code
        others = np.where(holds, np.nan, block)
        nearest = np.fmin.reduce(np.abs(others - code))
        return holds.sum(axis=0) * (nearest <= _NEAR * (np.fmax.reduce(others) - np.fmin.reduce(others)))

    columns = np.setdiff1d(np.flatnonzero((values == code).any(axis=0)), outlying)
    return int(by_columns(count, values, workers, columns).sum())
