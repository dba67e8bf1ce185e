"""How odd new rows are under a result."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import fdtrc

from ipod_cli.arrays import Floats
from ipod_cli.data.notes import Note, warn
from ipod_cli.data.preparation.new_rows import prepare_new_rows
from ipod_cli.data.reading import Source, read_table
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.linalg.marginal import marginals
from ipod_cli.options.data import READING, InputOptions
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.network import NamedFit
from ipod_cli.runtime.workers import Workers


def scores_sheet(
    result: NamedFit, source: Source, options: Mapping[str, Any], workers: Workers
) -> tuple[Sheet, tuple[Note, ...]]:
    """A row for each of the source's, and the notes on reading them. `options` override the fit's own."""
    table = _new_rows(result, source, options, workers)
    deviations = table.values - result.mean
    gaps = np.isnan(deviations)
    cells = np.count_nonzero(~gaps, axis=1)
    distances, log_dets, surprises = np.full((3, len(gaps)), np.nan)
    unusual, names = np.full(len(gaps), "", object), np.array(result.names, object)
    for rows, marginal in marginals(result.precision, gaps):
        if cells[rows[0]]:
            columns = np.nan_to_num(deviations[rows]).T
            products = marginal @ columns
            distances[rows], log_dets[rows] = np.einsum("ij,ij->j", columns, products), marginal.log_det
            products /= np.sqrt(np.where(gaps[rows[0]], 1, marginal.diagonal))[:, None]
            worst = np.where(gaps[rows[0], :, None], -1, abs(products)).argmax(axis=0)
            unusual[rows], surprises[rows] = names[worst], products[worst, np.arange(len(rows))]
    if result.calibration is None:
        table = table.noted(warn("no_p_values", "p_value is empty, since a --plain fit holds no rows out"))
    labels = table.row_labels
    sheet = Sheet.stacked(
        [table.row_label_name, "log_likelihood", "mahalanobis", "p_value", "most_unusual", "z"],
        np.asarray(labels) if pa.types.is_integer(labels.type) else labels.to_pylist(),
        (log_dets - distances - cells * np.log(2 * np.pi)) / 2,
        distances,
        _p_values(result, distances, cells.clip(1)),
        unusual,
        surprises,
    )
    return sheet, table.notes


def _p_values(result: NamedFit, distances: Floats, cells: Floats) -> Floats:
    if (calibration := result.calibration) is None:
        return np.full(len(distances), np.nan)
    return fdtrc(cells, calibration.degrees_of_freedom, distances / (cells * calibration.level))


def _new_rows(result: NamedFit, source: Source, options: Mapping[str, Any], workers: Workers) -> Table:
    stored = result.provenance.get("options", {})
    if (preparation := result.preparation) is None:
        if stored.get("covariance") or "graph" in stored:
            raise InputError("score needs a result that was fitted to rows, and this one was not")
        raise InputError("this result does not record how its rows were prepared: fit it again to score rows")
    result.require_definite()
    is_file = isinstance(source, str | Path)
    inherited = {name: stored[name] for name in ("na_values", "day_first", "columns", "exclude")}
    if is_file == (
        result.provenance["input"] != Table.source
    ):  # A file's layout says nothing of a DataFrame's.
        inherited |= {name: stored[name] for name in READING if name != "samples"}
        inherited["transpose"] = any(note.kind == "transposed" for note in result.notes)
    inherited |= {"subject": preparation.subject or "none", "between": preparation.between}
    if result.lags:
        inherited |= {"lags": result.lags.autoregression.lags, "time": preparation.times}
    source = source if is_file else _as_rows(source)
    reading = InputOptions.of(inherited | dict(options))
    table = read_table(source, reading, workers)
    if isinstance(source, np.ndarray) and len(table.names) == len(preparation.inputs):
        table = replace(table, names=preparation.inputs)
    return prepare_new_rows(table, preparation, result, result.row_label_name, reading, workers).select(
        result.names
    )


def _as_rows(source: Any) -> Source:
    """A Series, or a flat array, is one row."""
    if hasattr(source, "iloc"):
        return source if source.ndim == 2 else source.to_frame().T.infer_objects()
    return np.atleast_2d(source)
