import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import eye_array

from ipod_cli.data.names import unguard
from ipod_cli.results.export.formats import csv_chunks
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.store.folder import OutputFolder
from ipod_cli.runtime.workers import Workers


def parsed(sheet):
    return list(csv.reader(io.StringIO(b"".join(csv_chunks(sheet)).decode(), newline="")))


def read(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, engine="pyarrow")


@given(arrays(float, st.sampled_from([(3, 1), (2, 5), (2, 120)]), elements=st.floats(allow_infinity=False)))
def test_any_number_reads_back_exactly_and_nan_is_empty(values):
    rows = parsed(Sheet.stacked(["x"] * (values.shape[1] + 1), values[:, 0], values))[1:]
    assert_array_equal([[float(cell or "nan") for cell in row] for row in rows], np.c_[values[:, 0], values])
    assert not any(cell.isalpha() for row in rows for cell in row)


@given(st.lists(st.text("=+-@'\",\r\n\t é中a1"), min_size=1, max_size=4))
def test_any_name_reads_back_and_none_is_a_formula(names):
    header, *rows = parsed(Sheet.stacked(["name", *names], names, np.eye(len(names))))
    assert [unguard(cell) for cell in header[1:]] == [unguard(row[0]) for row in rows] == names
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in header)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_streamed_matrix_is_exactly_symmetric_and_in_order(make_result, tmp_path, format):
    result = make_result(p=700, k=7)
    with Workers(3) as workers, OutputFolder(tmp_path) as folder:
        folder.publish(result.contents(format=format, dense=False, workers=workers))
    table = read(tmp_path / f"precision.{format}").set_index("variable")
    assert list(table.index) == list(table.columns) == result.names
    assert_array_equal(table, table.T)
    assert_array_equal(table, result.to_dense())
    assert_allclose(table, result.precision.to_dense(), atol=1e-13)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_tables_hold_the_frames_exactly(make_result, tmp_path, format):
    result = make_result(n=40_000)
    result.save(tmp_path, format=format)
    frames = {
        "edges": result.edges,
        "variables": result.variables.reset_index(),
        "factors": result.factors.reset_index(),
    }
    for name, frame in frames.items():
        pd.testing.assert_frame_equal(read(tmp_path / f"{name}.{format}"), frame, check_exact=True)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_result_without_edges_or_factors_keeps_its_headers(make_result, tmp_path, format):
    make_result(k=0, residual_precision=eye_array(6, format="csr")).save(tmp_path, format=format)
    assert read(tmp_path / f"edges.{format}").shape == (0, 5)
    assert read(tmp_path / f"factors.{format}").shape == (9, 1)


def test_parquet_keeps_names_as_they_are(make_result, tmp_path):
    names = ["=1+1", "variable", "NA"]
    make_result(p=3, names=names).save(tmp_path, format="parquet")
    table = pd.read_parquet(tmp_path / "precision.parquet")
    assert list(table.columns[1:]) == list(table.iloc[:, 0]) == names
