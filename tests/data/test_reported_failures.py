"""The kinds of failure that users of other tools have reported, one test for each."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ipod_cli
from ipod_cli.cli.main import cli
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.runtime import machine

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def chain(n, p, k=0):
    return pd.DataFrame(draw("chain", n, p, k).values).add_prefix("x")


def pairs(result):
    return {frozenset(pair) for pair in zip(result.edges["source"], result.edges["target"], strict=True)}


def links(p):
    return {frozenset((f"x{j}", f"x{j + 1}")) for j in range(p - 1)}


def least_eigenvalue(result):
    return np.linalg.eigvalsh(result.to_dense())[0]


@pytest.mark.parametrize(
    ("n", "p", "options"), [(10, 400, {}), (30, 600, {}), (60, 30, {"lam": 0.005, "k": 0})]
)
def test_far_more_variables_than_rows_or_a_small_lambda(n, p, options):
    assert least_eigenvalue(ipod_cli.ipod(chain(n, p, 1), **options)) > 0


def test_the_answer_does_not_depend_on_units_or_the_seed():
    data, units = chain(300, 30, 2), np.geomspace(1e-8, 1e8, 30)
    plain, rescaled = ipod_cli.ipod(data), ipod_cli.ipod(data * units + 1e9 * (units > 10), seed=7)
    assert pairs(plain) == pairs(rescaled)
    np.testing.assert_allclose(rescaled.to_dense() * np.outer(units, units), plain.to_dense(), atol=1e-4)


def test_lambda_is_not_held_to_a_grid():
    few, many = (ipod_cli.ipod(chain(n, 10), plain=True, k=0).lambdas[0] for n in (40, 100_000))
    assert many < 0.02 < 0.1 < few


def test_names_and_signs_reach_the_edge_table(noise, tmp_path):
    noise["b"] += noise["a"]
    noise["d"] -= noise["c"]
    noise.set_axis(["NA", "β-1", "g 3", "007", "e", "f"], axis=1).to_csv(tmp_path / "in.csv", index=False)
    edges = ipod_cli.ipod(tmp_path / "in.csv", k=0).edges
    signs = {frozenset((e.source, e.target)): np.sign(e.partial_correlation) for e in edges.itertuples()}
    assert signs == {frozenset(("NA", "β-1")): 1, frozenset(("g 3", "007")): -1}


def test_a_duplicate_column_and_one_constant_in_a_resample():
    data = chain(100, 8).assign(twin=lambda table: table["x0"], burst=(np.arange(100) < 10) * 1.0)
    result = ipod_cli.ipod(data, stability=10)
    assert "burst" in result.names and least_eigenvalue(result) > 0
    assert frozenset(("x0", "twin")) in pairs(result)
    assert "x0 = twin" in [item for note in result.notes for item in note.items]


@pytest.mark.parametrize(
    ("mistake", "option"),
    [
        (pd.DataFrame.corr, "--covariance 500"),
        (lambda r: 50 * np.exp(r.cumsum() / 100), "--transform log-return"),
    ],
)
def test_correlations_are_not_taken_for_data_nor_prices_for_returns(mistake, option, write):
    command = ["ipod", str(write(mistake(chain(500, 12)).to_csv()))]
    stopped, settled = (CliRunner().invoke(cli, command + extra) for extra in ([], option.split()))
    assert (stopped.exit_code, settled.exit_code) == (2, 0)
    assert option.split()[0] in stopped.stderr
    assert {frozenset(line.split(",")[:2]) for line in settled.stdout.splitlines()} >= links(12)


def test_histories_of_unequal_length():
    returns = chain(600, 60, 1) / 100
    prices = 50 * np.exp(returns.cumsum())
    prices.iloc[:200, ::3], prices.iloc[500:, 1] = np.nan, np.nan
    complete, uneven = ipod_cli.ipod(returns), ipod_cli.ipod(prices, transform="log-return")
    assert pairs(uneven) >= links(60) and len(pairs(uneven) - links(60)) < 20
    np.testing.assert_allclose(uneven.scale, complete.scale, rtol=0.15)
    weights = [result.variables["min_variance_weight"] for result in (complete, uneven)]
    assert np.abs(weights[0] - weights[1]).max() < 0.04


def test_a_large_table_shows_progress_and_stays_small_or_is_refused_at_once(monkeypatch):
    values, reports = draw("chain", 201, 8383, 2).values, []
    ipod_cli.ipod(values[:, :50])  # Compiling under tracemalloc is slow.
    tracemalloc.start()
    result = ipod_cli.ipod(values, progress=lambda *report: reports.append(report))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.positive_definite and peak < 8 * 8383**2
    assert any(0 < done < total for _, done, total in reports)
    monkeypatch.setattr(machine, "usable_memory", lambda: 3 * values.nbytes)
    with pytest.raises(ipod_cli.InputError, match=r"needs about .* --top"):
        ipod_cli.ipod(values)
