"""Read a file about the variables: their groups, their weights in portfolios, or a matrix."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ipod_cli.arrays import Floats
from ipod_cli.data.formats.cells import PLAIN, matches
from ipod_cli.data.formats.content import open_content
from ipod_cli.data.formats.frame import Frame, known
from ipod_cli.data.names import make_unique, positions_of
from ipod_cli.data.notes import first_few
from ipod_cli.data.reading import read_frame
from ipod_cli.data.table.labelled import errors_about
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


class _WeightsOptions(InputOptions):
    words_may_be_gaps = False  # An empty cell weighs 0, and a failed look-up's #N/A must not.


def read_weights(path: str, names: Sequence[str]) -> tuple[list[str], list[str], Floats]:
    """The variables that the file lists, its portfolios, and their weights, with NaN in an empty cell."""
    content, familiar = open_content(path), set(names)
    frame = read_frame(content, _WeightsOptions(header=True, row_labels=True), Workers())
    key = _column_of_names(frame, familiar, [0, *frame.text])
    if frame.names[key] in familiar or _starts_with_a_holding(frame, key):
        frame = read_frame(content, _WeightsOptions(header=False, row_labels=True), Workers())
    frame = frame.with_text([key] if frame.names[0] else [key, 0])  # pandas and R write an unnamed counter.
    for sentence in (sentence for column, sentence in frame.strays.items() if column != key):
        raise InputError(sentence.partition(". Correct it")[0])
    for column, cells in frame.text.items():
        if column != key and (failed := matches(cells, r"(?i)^(#[a-z].*|nan)$")).any():
            cell = cells[int(failed.argmax())].as_py()
            raise InputError(
                f"row {failed.argmax() + 1}, column {frame.names[column]}: {cell!r} is not a number"
            )
    if not frame.values.size:
        raise InputError("give a column of names, then a column of weights for each portfolio")
    variables = frame.text[key].fill_null("").to_pylist()
    used = [row for row, name in enumerate(variables) if name or not np.isnan(frame.values[row]).all()]
    portfolios = make_unique([frame.names[column] for column in frame.numeric_columns])[0]
    return [variables[row] for row in used], portfolios, frame.values[used]


def _starts_with_a_holding(frame: Frame, key: int) -> bool:
    """Whether the first line has numbers for its weights, beside a name that is no usual heading."""
    name, weights = (
        frame.names[key],
        [frame.names[column] for column in frame.numeric_columns if column != key],
    )
    is_heading = not name or known([name], "label", "holding")[0]
    cells = pa.array([weight.replace(",", ".") for weight in weights], pa.string())
    return not is_heading and any(weights) and not PLAIN.parse(cells)[1].any()


def _column_of_names(frame: Frame, familiar: set[str], among: Iterable[int]) -> int:
    return max(among, key=lambda column: len(familiar.intersection(frame.cells(column).to_pylist())))


def read_groups(path: str | Path, names: Sequence[str]) -> dict[str, str]:
    """The group of each of `names` that the file lists, in the column after the one that names them."""
    with errors_about(str(path)):
        # A header is just a row that names no variable.
        frame = read_frame(
            open_content(path), InputOptions(header=False, row_labels=True, group_by="V2"), Workers()
        )
        if len(frame.names) < 2:
            raise InputError("--groups needs two columns: a variable's name, then its group")
        columns = [frame.cells(column).to_pylist() for column in range(min(3, len(frame.names)))]
        familiar = set(names)
        key = _column_of_names(frame, familiar, range(len(columns)))
        pairs = zip(columns[key], columns[key + 1 if key + 1 < len(columns) else key - 1], strict=True)
        groups = {name: group for name, group in pairs if name in familiar and group}
        if not groups:
            raise InputError(
                f"--groups finds none of the variables, such as {first_few(names, 3)}, in the file"
            )
        return groups


def read_square_matrix(path: str | Path, names: Sequence[str]) -> Floats:
    """The file's matrix, with rows and columns in the order of `names`. Without names, in its own order."""
    with errors_about(str(path)):
        frame = read_frame(open_content(path), InputOptions(covariance=max(3, len(names))), Workers())
        if frame.values.shape[1] == len(frame.values) + 1:
            frame = frame.with_text([0])
        for sentence in (sentence for column, sentence in frame.strays.items() if column):
            raise InputError(sentence)
        matrix, given = frame.values, [frame.names[column] for column in frame.numeric_columns]
        if matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
            raise InputError(
                f"the matrix must be square and complete; it is {len(matrix):,} × {len(given):,}"
            )
        labels = next((cells.to_pylist() for cells in frame.text.values()), given)
        if labels != given and set(labels) == set(given) and len(set(given)) == len(given):
            matrix = matrix[positions_of(given, labels)]
        if len(given) != len(names):
            raise InputError(f"the matrix has {len(given):,} variables, and the data {len(names):,}")
        if not (absent := sorted(set(names) - set(given))):
            order = positions_of(names, given)
            return matrix[np.ix_(order, order)]
        if not _only_count(given):
            raise InputError(f"the matrix lacks {first_few(absent)}")
        return matrix


def _only_count(names: list[str]) -> bool:
    """Whether these are the names that numpy, pandas, R or this reader give to unnamed columns."""
    numbers = [name.lstrip("VX") for name in names]
    return any(numbers == [str(index + base) for index in range(len(names))] for base in (0, 1))
