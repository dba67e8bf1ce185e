"""Any table of cells gives a finite matrix or an InputError."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.errors import InputError
from ipod_cli.options.data import TRANSFORMS, InputOptions

ODD_NUMBERS = ["", "NA", "inf", "1e308", "1e-320", "0", "-999", "1,5", "1,234", "1.2.3", "5%", "007"]
ODD_LABELS = ["a", "b", "c", "date", "2024-01-02", "01/02/03", "192607", "Total", "Transform:", "#OTU ID"]
ODD_CELLS = st.sampled_from([*ODD_NUMBERS, *ODD_LABELS, "#", '"', "\n", "'=x", "é", "missing -999"])
CELLS = ODD_CELLS | st.integers(-9, 9).map(str) | st.floats().map(str) | st.text(max_size=4)
OPTIONS = {
    "header": st.booleans(),
    "row_labels": st.booleans(),
    "transpose": st.booleans(),
    "table": st.integers(1, 2),
    "long": st.just("a,b,c"),
    "covariance": st.just(30),
    "exclude": st.just("a"),
    "covariates": st.sampled_from(["a", "b,c"]),
    "transform": st.lists(st.sampled_from(TRANSFORMS), max_size=3),
    "last": st.integers(3, 9),
    "top": st.just(2),
    "missing": st.sampled_from(["error", "drop-rows", "drop-columns"]),
}


@st.composite
def tables(draw):
    """A sound table, damaged in a few places: wholly random cells would seldom get past the first check."""
    n, p = draw(st.integers(0, 14)), draw(st.integers(1, 6))
    values = np.random.default_rng(draw(st.integers(0, 9))).gamma(2, 5, (n, p)).round(draw(st.integers(0, 3)))
    rows = [list("abcdef")[:p], *values.tolist()]
    for row, column, cell in draw(
        st.lists(st.tuples(st.integers(0, n), st.integers(0, p - 1), CELLS), max_size=4)
    ):
        rows[row][column] = cell
    for position, row in draw(
        st.lists(st.tuples(st.integers(0, n + 1), st.lists(CELLS, max_size=7)), max_size=2)
    ):
        rows.insert(position, row)
    return rows


@st.composite
def options(draw):
    return {name: draw(OPTIONS[name]) for name in draw(st.lists(st.sampled_from(list(OPTIONS)), max_size=2))}


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(tables() | st.lists(st.lists(CELLS, max_size=5), max_size=8), st.sampled_from(",;\t "), options())
def test_a_result_or_an_input_error(tmp_path_factory, rows, delimiter, chosen):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_text(text.getvalue(), "utf-8", newline="")
    try:
        result = prepare(read_table(path, InputOptions(**chosen)), InputOptions(**chosen))
    except InputError:
        return
    values = result.observations.values
    assert not np.isinf(values).any() and (np.nanmax(values, axis=0) > np.nanmin(values, axis=0)).all()
    assert len(set(result.names)) == values.shape[1]
    assert result.row_labels is None or len(result.row_labels) == len(values)
