import json
import tracemalloc
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse

from ipod_cli import InputError, Precision, load
from ipod_cli.results.network import NamedFit
from ipod_cli.runtime.workers import Workers

STORED = [entry for entry in fields(NamedFit) if entry.name != "provenance"]


def assert_same(left, right):
    if isinstance(left, Precision):
        for part in ("sparse", "basis", "weights"):
            assert_same(getattr(left, part), getattr(right, part))
    elif issparse(left):
        assert (left != right).nnz == 0
    elif isinstance(left, np.ndarray):
        assert_array_equal(left, right)
    else:
        assert left == right


BARE = dict.fromkeys(
    ["scores", "eigenvalues", "lambdas", "blend_weight", "certificate", "stability", "row_labels"]
)


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(
    "changes", [{}, {"k": 0}, BARE, {"row_labels": np.arange(3, 12), "stopped": np.arange(6) == 2}]
)
def test_load_returns_every_field_exactly(make_result, tmp_path, format, changes):
    result = make_result(**changes)
    result.save(tmp_path, format=format)
    loaded = load(tmp_path)
    for entry in STORED:
        assert_same(getattr(result, entry.name), getattr(loaded, entry.name))
    assert loaded.notes == result.notes
    assert loaded.summary == json.loads((tmp_path / "summary.json").read_text())


def test_a_loaded_result_can_be_saved_in_another_format(make_result, tmp_path):
    make_result().save(tmp_path)
    load(tmp_path).save(tmp_path, format="parquet")
    assert "edges.parquet" in load(tmp_path).summary["files"]
    assert not list(tmp_path.glob("*.csv"))


def test_an_unknown_format_is_refused(make_result, tmp_path):
    with pytest.raises(InputError, match="xlsx"):
        make_result().save(tmp_path, format="xlsx")


def test_it_multiplies_gives_log_det_and_extracts_blocks(make_result):
    result = make_result()
    dense, x = result.precision.to_dense(), np.arange(6.0)
    assert_allclose(result @ x, dense @ x)
    assert_allclose(np.ones((2, 6)) @ result, np.ones((2, 6)) @ dense)
    assert_allclose(result.log_det(), np.linalg.slogdet(dense).logabsdet)
    assert_allclose(result.block(["v4", "v1"], ["v0"]), dense[np.ix_([4, 1], [0])])
    pd.testing.assert_frame_equal(
        result.block(["v4", "v1"]), result.to_frame().loc[["v4", "v1"], ["v4", "v1"]]
    )
    with pytest.raises(KeyError, match="absent"):
        result.block(["absent"])


def test_a_series_is_multiplied_by_name(make_result):
    result = make_result()
    series = pd.Series(np.arange(6.0), result.names)
    assert_array_equal(result @ series[::-1], result @ series.to_numpy())


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (["v0", "v1"], "lacks v2, v3"),
        (["v0", "v1", "v2", "v3", "typo"], "unknown names typo"),
        (["v0", "v1", "v2", "v3", "v1"], "repeats v1"),
    ],
)
def test_a_series_with_other_names_is_refused(make_result, index, message):
    with pytest.raises(InputError, match=message):
        make_result(p=4) @ pd.Series(1.0, index)


def test_a_series_may_have_the_variables_that_the_fit_left_out(make_result):
    result = make_result()
    assert_array_equal(result @ pd.Series(1.0, ["flat", *result.names]), result @ np.ones(6))


def test_pandas_on_the_left_is_told_what_to_write(make_result):
    result = make_result()
    for labelled in (pd.Series(1.0, result.names), result.to_frame()):
        with pytest.raises(TypeError, match="result @ x"):
            labelled @ result


@given(p=st.integers(2, 60), seed=st.integers(0, 999), share=st.floats(0, 1), spread=st.floats(0, 6))
def test_stopped_variables_leave_the_portfolio_of_the_others_alone(make_result, p, seed, share, spread):
    rng, result = np.random.default_rng(seed), make_result(p=p, seed=seed)
    stopped = rng.permutation(p) < np.clip(share * p, 1, p - 1)
    units = 10 ** rng.uniform(-spread, spread, p)
    covariance = np.linalg.inv(result.to_dense())[np.ix_(~stopped, ~stopped)]
    sums = np.linalg.solve(covariance, units[~stopped]) * units[~stopped]
    result = replace(result, precision=result.precision.scaled(units), stopped=stopped)
    weights = result.variables["min_variance_weight"].to_numpy()
    assert_array_equal(weights[stopped], 0)
    assert_allclose(weights[~stopped], sums / sums.sum(), atol=1e-9)


def test_edges_are_signed_and_strongest_first(make_result):
    residual = csr_array(np.array([[4, -1, 0, 9], [-1, 1, 3, 0], [0, 3, 16, 0], [9, 0, 0, -1.0]]))
    edges = make_result(p=4, residual_precision=residual, stability=abs(residual) / 10).edges
    assert list(edges["source"] + edges["target"]) == ["v1v2", "v0v1", "v0v3"]
    assert_array_equal(edges["partial_correlation"], [-0.75, 0.5, np.nan])
    assert_array_equal(edges["residual_precision"], [3, -1, 9])
    assert_allclose(edges["stability"], [0.3, 0.1, 0.9])


def test_variables_hold_degrees_weights_and_annotations(make_result):
    result = make_result(annotations={"mean": list("abcdef")})
    variables, sums = result.variables, result.to_dense().sum(axis=1)
    centralities = "strength", "expected_influence"
    assert list(variables)[5:] == ["lambda", "loading_1", "loading_2", "input_mean", *centralities, "kind"]
    assert list(variables["degree"]) == [1, 2, 2, 2, 2, 1]
    assert_allclose(variables["min_variance_weight"], sums / sums.sum())


def test_a_large_result_is_saved_and_used_without_a_dense_matrix(make_result, tmp_path):
    result = make_result(p=20_000, stopped=np.arange(20_000) < 10_000)
    tracemalloc.start()
    result.save(tmp_path)
    loaded = load(tmp_path)
    assert_array_equal(loaded @ np.ones(20_000), result @ np.ones(20_000))
    assert loaded.block(["v19999"]).shape == (1, 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    assert not (tmp_path / "precision.csv").exists()
    assert "precision.csv" in result.contents(format="csv", dense=True, workers=Workers()).files


@pytest.mark.parametrize("name", ["model.npz", "summary.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-20])])
def test_a_missing_or_cut_file_is_detected(make_result, tmp_path, name, damage):
    make_result().save(tmp_path)
    damage(tmp_path / name)
    with pytest.raises(InputError, match=name):
        load(tmp_path)


def test_the_tables_are_the_users_to_edit_or_delete(make_result, tmp_path):
    result = make_result()
    result.save(tmp_path)
    (tmp_path / "precision.csv").unlink()
    (tmp_path / "edges.csv").write_text("source,target\n")
    assert_array_equal(load(tmp_path).to_dense(), result.to_dense())
    pd.testing.assert_frame_equal(load(tmp_path).edges, result.edges)


def test_a_changed_byte_in_the_model_is_detected_or_harmless(make_result, tmp_path):
    result = make_result(p=2, k=1, n=2)
    result.save(tmp_path)
    model, detected = (tmp_path / "model.npz").read_bytes(), 0
    for place in range(0, len(model), 7):
        damaged = bytearray(model)
        damaged[place] ^= 1 << place % 8
        (tmp_path / "model.npz").write_bytes(damaged)
        try:
            loaded = load(tmp_path)
        except InputError as error:
            detected += "model.npz is damaged" in str(error)
            continue
        for entry in STORED:
            assert_same(getattr(result, entry.name), getattr(loaded, entry.name))
    assert detected > len(model) / 7 / 2


def test_a_summary_that_lacks_an_entry_is_reported(make_result, tmp_path):
    make_result().save(tmp_path)
    summary = tmp_path / "summary.json"
    summary.write_text(summary.read_text().replace('"details"', '"detail"'))
    with pytest.raises(InputError, match=r"summary\.json is damaged"):
        load(tmp_path)


def test_an_empty_name_is_not_the_current_folder(make_result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="name is empty"):
        make_result().save("")
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(make_result, tmp_path):
    make_result().save(tmp_path)
    summary = tmp_path / "summary.json"
    summary.write_text(summary.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="format version 2"):
        load(tmp_path)
