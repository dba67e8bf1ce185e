import inspect
import weakref
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipod_cli
from ipod_cli.api.runner import Runner
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import IpodOptions, TiltOptions
from ipod_cli.options.running import RunOptions

RETURNS = Path(__file__).parents[1] / "sample_data" / "returns.csv"


@pytest.fixture
def frame():
    return pd.read_csv(RETURNS, index_col=0)


def test_every_public_name_resolves():
    assert all(getattr(ipod_cli, name).__name__ == name for name in ipod_cli.__all__)
    assert not hasattr(ipod_cli, "absent")


@pytest.mark.parametrize(("function", "options"), [("ipod", IpodOptions), ("tilt", TiltOptions)])
def test_the_signature_lists_the_options_fields(function, options):
    parameters = inspect.signature(getattr(ipod_cli, function)).parameters
    names = {entry.name for entry in (*fields(options), *fields(InputOptions))} - {"group_by"}
    assert set(parameters) == names | {"data", "strict", "jobs", "scheduler", "progress"}
    assert (parameters["blend"].default, parameters["missing"].default) == (True, "fill")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_k": -1}, "--max-k must be at least 0"),
        ({"gamma": float("nan")}, "--gamma must be at least 0"),
        ({"min_prevalence": float("inf")}, "--min-prevalence must be at most"),
        ({"k": 1.5}, "--k must be a whole number"),
        ({"top": 10**30}, "--top must be at most"),
        ({"jobs": 0}, "--jobs must be at least 1"),
        ({"missing": "ignore"}, "--missing must be one of fill, error"),
    ],
)
def test_a_keyword_is_checked_as_its_option_is(frame, given, message):
    with pytest.raises(ipod_cli.InputError, match=message):
        ipod_cli.ipod(frame, **given)


@pytest.mark.parametrize("estimate", ["ipod", "tilt"])
def test_paths_frames_and_arrays_agree_and_keep_their_names(frame, estimate):
    from_path, from_frame, from_array = map(getattr(ipod_cli, estimate), [RETURNS, frame, frame.to_numpy()])
    assert from_path.names == from_frame.names == list(frame)
    assert list(from_path.factors.index) == list(from_frame.factors.index) == list(frame.index)
    assert_allclose(from_frame.to_dense(), from_path.to_dense(), rtol=1e-6)
    assert_allclose(from_array.to_dense(), from_path.to_dense(), rtol=1e-6)


def test_the_number_of_threads_does_not_matter(frame):
    one, three = ipod_cli.ipod(frame, jobs=1), ipod_cli.ipod(frame, jobs=3)
    pd.testing.assert_frame_equal(one.edges, three.edges, rtol=1e-9)


def test_options_reach_the_estimator_and_the_summary(frame):
    stages = set()
    result = ipod_cli.ipod(
        frame, k=1, lam=0.3, plain=True, last=300, progress=lambda stage, *_: stages.add(stage)
    )
    assert (result.k, result.blend_weight, result.summary["n"]) == (1, None, 300)
    assert_allclose(result.variables["lambda"], 0.3)
    assert result.summary["options"]["lam"] == 0.3
    assert stages >= set(result.summary["seconds"]) != set()


def test_estimate_k_agrees_with_ipod(frame, tmp_path):
    count = ipod_cli.estimate_k(frame)
    assert count.k == ipod_cli.ipod(frame).k == 2
    assert list(count.variables.index) == list(frame)
    count.save(tmp_path)
    pd.testing.assert_frame_equal(count.spectrum, pd.read_csv(tmp_path / "eigenvalues.csv", index_col=0))
    with pytest.raises(ipod_cli.InputError, match="holds no estimate"):
        ipod_cli.load(tmp_path)


def test_a_dropped_column_is_a_warning_or_under_strict_an_error(frame):
    frame["flat"] = 1.0
    with pytest.warns(ipod_cli.DataWarning, match="flat") as caught:
        result = ipod_cli.ipod(frame)
    assert caught[0].filename == __file__
    assert "flat" not in result.names
    with pytest.raises(ipod_cli.InputError, match="flat"):
        ipod_cli.ipod(frame, strict=True)


def test_the_callers_data_is_left_alone(frame):
    values = frame.to_numpy(copy=True)
    ipod_cli.ipod(values, transform="rank")
    assert np.array_equal(values, frame)


def test_a_misspelt_keyword_is_refused(frame):
    with pytest.raises(TypeError, match="lamda"):
        ipod_cli.ipod(frame, lamda=0.2)


def test_save_never_overwrites_the_input(frame, tmp_path):
    frame.to_csv(tmp_path / "factors.csv")
    with pytest.raises(ipod_cli.InputError, match="is an input"):
        ipod_cli.ipod(tmp_path / "factors.csv").save(tmp_path, force=True)


def test_a_fit_does_not_hold_the_input_as_it_was_read():
    values = np.random.default_rng(0).lognormal(size=(30, 4))
    with Runner(InputOptions(transform="log"), RunOptions(jobs=1)) as runner:
        table = runner.read(values)
        tables, raw = [table], weakref.ref(table)
        del table
        prepared = runner.start(tables.pop, None, IpodOptions())
    assert raw() is None
    assert np.allclose(prepared.values, np.log(values))


@pytest.mark.parametrize("estimate", [ipod_cli.ipod, ipod_cli.tilt])
def test_a_delisted_name_gets_no_weight(frame, estimate, tmp_path):
    delisted, frame = ["Farms", "Chips"], frame.copy()
    frame.loc[frame.index[-60:], delisted] = np.nan
    with pytest.warns(ipod_cli.DataWarning):
        result = estimate(frame)
    result.save(tmp_path)
    live = ~frame.columns.isin(delisted)
    sums = np.linalg.solve(np.linalg.inv(result.to_dense())[np.ix_(live, live)], np.ones(live.sum()))
    written = pd.read_csv(tmp_path / "variables.csv", index_col=0)
    for variables in (result.variables, ipod_cli.load(tmp_path).variables, written):
        assert list(variables["min_variance_weight"][delisted]) == [0, 0]
        assert_allclose(variables["min_variance_weight"][live], sums / sums.sum(), atol=1e-10)
