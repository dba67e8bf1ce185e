"""A covariance or correlation matrix as the input."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.names import make_unique, positions_of
from ipod_cli.data.notes import inform, warn
from ipod_cli.data.preparation.variables import keep_top, select_columns
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

# On the scale of correlations: what printing two or three digits may cost.
_ASYMMETRY = 2e-3
_REPAIRABLE = 0.05


def is_symmetric_matrix(table: Table) -> bool:
    (n, p), blocks = table.values.shape, (table.values[:20, :20], table.values)
    return n == p > 1 and all(_is_symmetric(_mirrored(block)) for block in blocks)


def refuse_covariance(table: Table) -> None:
    """Stop at a matrix that is not data, before it is taken for p observations."""
    if is_symmetric_matrix(table):
        raise InputError(
            "this is a symmetric matrix, not observations: if it holds covariances or correlations, "
            "give --covariance N with the number of observations behind it"
        )


def prepare_covariance(table: Table, options: InputOptions) -> Table:
    """Check the matrix, and cut it to the variables asked for."""
    n, p = table.values.shape
    if n != p:
        raise InputError(
            f"--covariance needs a square matrix, not {n:,} × {p:,}: check --header and --row-labels"
        )
    table = _rows_like_columns(table)
    if np.isnan(table.values).any():
        table = table.noted(inform("triangle", "completed the matrix from its other triangle"))
    table = replace(table, values=_mirrored(table.values))
    variances = table.values.diagonal()
    if not np.nan_to_num(variances).any():
        raise InputError(
            "the diagonal is zero or empty, as a network's is: it must hold the variances, or ones"
        )
    # A constant variable has NaN for its correlations.
    unused = (variances == 0) | (np.isnan(table.values).sum(axis=0) >= max(2, p - 1))
    kept = select_columns(table.drop_columns(unused, "constant_columns", "of constant value"), options)
    if options.top:
        kept = keep_top(kept, variances[positions_of(kept.names, table.names)], options.top)
    kept = kept.take_rows(positions_of(kept.names, table.names))
    if (unusable := ~(np.abs(kept.values) < 1e140) | np.diag(kept.values.diagonal() < 1e-140)).any():
        raise InputError(f"{kept.first_cell(unusable)}, which no covariance matrix allows")
    if not _is_symmetric(kept.values):
        raise InputError("the matrix is not symmetric: drop --covariance if its rows are observations")
    return _semidefinite(kept)


def _rows_like_columns(table: Table) -> Table:
    if table.rows.labels is None:
        return table
    labels = make_unique(table.rows.labels.to_pylist())[0]
    if set(labels) == set(table.names):
        return table.take_rows(positions_of(table.names, labels))
    return replace(table, names=labels) if any(note.kind == "no_header" for note in table.notes) else table


def _mirrored(matrix: Floats) -> Floats:
    return np.where(np.isnan(matrix), matrix.T, matrix)


def _is_symmetric(matrix: Floats) -> bool:
    """Whether it is so wherever it is known, and that is in most places."""
    with np.errstate(all="ignore"):
        scales = np.sqrt(np.abs(matrix.diagonal()))
        # Data with a large mean is symmetric to three digits too, but not relative to its spread.
        spread = np.nan_to_num(np.fmax.reduce(matrix, axis=None) - np.fmin.reduce(matrix, axis=None))
        asymmetric = np.abs(matrix - matrix.T) > _ASYMMETRY * np.minimum(
            np.outer(scales, scales), 10 * spread
        )
    return bool(np.isnan(matrix).mean() < 0.5 and not asymmetric.any())


def _semidefinite(table: Table) -> Table:
    """Rounding and pairwise deletion leave slightly negative eigenvalues, which are raised to zero."""
    matrix = (table.values + table.values.T) / 2
    scales = np.outer(np.sqrt(matrix.diagonal()), np.sqrt(matrix.diagonal()))
    eigenvalues, vectors = np.linalg.eigh(matrix / scales)
    if eigenvalues.min(initial=0) > -1e-9 * len(matrix):
        return replace(table, values=matrix)
    if -eigenvalues.clip(max=0).sum() > _REPAIRABLE * len(matrix):
        raise InputError(
            "this is not a covariance matrix: as correlations, it has an eigenvalue of "
            f"{eigenvalues[0]:.2g}. That happens to pairwise-complete correlations, which each come from "
            "other rows: give the raw data instead, with its gaps"
        )
    root = vectors * np.sqrt(eigenvalues.clip(0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    message = f"the matrix had eigenvalues down to {eigenvalues[0]:.2g}, as correlations: raised them to zero"
    return replace(table, values=root @ root.T * scales).noted(warn("indefinite_input", message))
