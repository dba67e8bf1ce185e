"""How odd new rows are under a result."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import Note, counted, inform, warn
from ipod_cli.data.preparation.new_rows import NewRows, prepare_new_rows
from ipod_cli.data.reading import Source, read_table
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.options.data import READING, InputOptions
from ipod_cli.results.alarms import SHARES, Surprises
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.network import NamedFit
from ipod_cli.runtime.workers import Workers

_COLUMNS = "log_likelihood", "mahalanobis", "p_value", "most_unusual", "z", "cause", "market_z", "in_fit"


def scores_sheet(
    result: NamedFit, source: Source, options: Mapping[str, Any], workers: Workers
) -> tuple[Sheet, tuple[Note, ...]]:
    """A row for each of the source's, and the notes on reading them. `options` override the fit's own."""
    new = _new_rows(result, source, options, workers)
    table, columns = new.table, positions_of(result.names, new.table.names)
    deviations, unclipped = (values[:, columns] - result.mean for values in (table.values, new.unclipped))
    found = Surprises.of(deviations, unclipped, result.precision, _exposures(result))
    p_values, causes = _alarms(result, found, new.is_stale)
    if result.calibration is None:
        table = table.noted(warn("no_p_values", "p_value is empty, since a --plain fit holds no rows out"))
    labels, in_fit = table.row_labels, new.was_learnt
    # Two people may give the same answers. Dates are not compared, since they have many spellings.
    if table.rows.labels is not None and table.rows.dates is None and isinstance(result.row_labels, list):
        in_fit = in_fit & np.array(pc.is_in(labels, pa.array(result.row_labels, labels.type)))
    if in_fit.any():
        message = (
            f"{counted(int(in_fit.sum()), 'row')} that the fit has seen will look more ordinary than new ones"
        )
        table = table.noted(inform("rows_in_fit", message))
    sheet = Sheet.stacked(
        [table.row_label_name, *_COLUMNS],
        np.asarray(labels) if pa.types.is_integer(labels.type) else labels.to_pylist(),
        (found.log_dets - found.distances - found.cells * np.log(2 * np.pi)) / 2,
        found.distances,
        p_values,
        np.where(found.cells > 0, np.array(result.names, object)[found.worst], ""),
        found.errors,
        causes,
        found.factors[:, 0] if found.factors.size else np.full(len(causes), np.nan),
        in_fit.astype(np.int64),
    )
    return sheet, table.notes


def _exposures(result: NamedFit) -> Floats:
    """Each factor is tested as a weighted sum of the variables. Along B itself, Ω would magnify B's noise."""
    if result.principal_factors or not result.k:
        return result.factor_exposures
    return result.precision.solve(result.loadings / result.scale[:, None] ** 2)


def _alarms(result: NamedFit, found: Surprises, is_stale: Mask) -> tuple[Floats, np.ndarray]:
    """The p-values, and the names of the tests that gave them."""
    p_values, causes = np.full(len(is_stale), np.nan), np.full(len(is_stale), "", object)
    if result.calibration:
        p_values, tests = found.p_values(result.calibration)
        causes = np.where(np.isnan(p_values), "", np.array([*SHARES], object)[tests])
    if result.principal_factors is None:
        causes[causes == "market"] = "factor"
    p_values[is_stale], causes[is_stale] = 0, "stale"
    return p_values, causes


def _new_rows(result: NamedFit, source: Source, options: Mapping[str, Any], workers: Workers) -> NewRows:
    stored = result.provenance.get("options", {})
    if (preparation := result.preparation) is None:
        if stored.get("covariance") or "graph" in stored:
            raise InputError("score needs a result that was fitted to rows, and this one was not")
        raise InputError("this result does not record how its rows were prepared: fit it again to score rows")
    if (horizon := stored.get("horizon", 1)) > 1:
        raise InputError(
            f"this matrix is of sums of {horizon} rows: score single ones under a fit without --horizon"
        )
    result.require_definite()
    is_file = isinstance(source, str | Path)
    inherited = {name: stored.get(name) for name in ("na_values", "levels", "day_first")}
    if is_file == (
        result.provenance.get("input") != Table.source
    ):  # A file's layout says nothing of a DataFrame's.
        inherited |= {name: stored.get(name) for name in READING if name != "samples"}
        inherited["transpose"] = any(note.kind == "transposed" for note in result.notes)
    inherited |= {"subject": preparation.subject or "none", "between": preparation.between}
    inherited["forecast"] = stored.get("forecast", False)
    if result.lags:
        inherited |= {"lags": result.lags.autoregression.lags, "time": preparation.times}
    source = source if is_file else _as_rows(source)
    reading = InputOptions.of(inherited | dict(options))
    coding = preparation.regression.coding if preparation.regression else None
    categories, drivers = (coding.categorical, coding.numeric + coding.categorical) if coding else ([], [])
    # Only these need be numbers, or be made dense. A short file can't show that a column holds categories.
    needed = replace(reading, columns=tuple(preparation.inputs), covariates=(*reading.covariates, *drivers))
    table = read_table(source, replace(needed, categorical=tuple(categories)), workers)
    if isinstance(source, np.ndarray) and len(table.names) == len(preparation.inputs):
        table = replace(table, names=preparation.inputs)
    return prepare_new_rows(table, preparation, result, result.row_label_name, reading, workers)


def _as_rows(source: Any) -> Source:
    """A Series, or a flat array, is one row."""
    if hasattr(source, "iloc"):
        return source if source.ndim == 2 else source.to_frame().T.infer_objects()
    return source if hasattr(source, "tocsr") or hasattr(source, "obs_names") else np.atleast_2d(source)
