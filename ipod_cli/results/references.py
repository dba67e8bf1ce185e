"""Matrices made elsewhere, as `--truth` and `--estimate` give them, put in the order of the data."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ipod_cli.data.notes import first_few
from ipod_cli.data.side_files import read_square_matrix
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.result import Result, load

type Reference = str | os.PathLike[str] | Result
"""A result, its folder, or a file that holds a precision matrix."""


def read_reference(reference: Reference, names: Sequence[str]) -> Fit:
    if isinstance(reference, Result):
        return _in_order(reference, names, f"the result of {reference.method}")
    path = Path(reference)
    if path.is_dir():
        return _in_order(load(path), names, str(path))
    matrix = read_square_matrix(path, names)
    precision = Precision.from_matrix((matrix + matrix.T) / 2)
    return Fit(
        method=str(path),
        precision=precision,
        residual_precision=precision.sparse,
        loadings=np.empty((len(names), 0)),
        mean=np.zeros(len(names)),
        scale=np.ones(len(names)),
        positive_definite=precision.is_positive_definite(),
    )


def _in_order(result: Result, names: Sequence[str], source: str) -> Fit:
    position = {name: index for index, name in enumerate(result.names)}
    if absent := [name for name in names if name not in position]:
        raise InputError(f"{source} lacks these variables of the data: {first_few(absent)}")
    if extra := sorted(position.keys() - set(names), key=position.__getitem__):
        # Leaving a variable out links its neighbours, so the rest of Ω is not the others' precision matrix.
        raise InputError(f"{source} has variables that the data lacks: {first_few(extra)}")
    order, precision = np.array([position[name] for name in names]), result.precision
    return Fit(
        method=result.method,
        precision=Precision(precision.sparse[order][:, order], precision.basis[order], precision.weights),
        residual_precision=result.residual_precision[order][:, order],
        loadings=result.loadings[order],
        mean=result.mean[order],
        scale=result.scale[order],
        positive_definite=result.positive_definite,
    )
