"""The names that the first release documented. Programs rely on them, so each must keep working."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import ipod_cli
from ipod_cli.cli.main import cli

RETURNS = Path(__file__).parents[2] / "sample_data" / "returns.csv"

DATA = """--columns --exclude --min-prevalence --transform --last --top --missing --covariates
    --header --no-header --row-labels --no-row-labels --transpose --no-transpose --table --na-value --long
    --covariance --delimiter --decimal --day-first --month-first --encoding -j --jobs --scheduler --seed -q
    --quiet --no-standardize --strict -o --output --force --report"""
FIT = f"""{DATA} --plain --no-blend --stability --k --criterion --max-k --format --print --dense --graphml
    --groups --group-by --batch"""
OPTIONS = {
    "ipod": f"{FIT} --lambda --tune --gamma",
    "tilt": f"{FIT} --type --threshold --max-controls",
    "estimate-k": f"{DATA} --json --criterion --max-k --group-by --batch",
    "compare": f"""{DATA} --methods --list-methods --k --truth --estimate --unseen --folds --walk-forward
        --window --print --json --format""",
    "simulate": """--n --p --k --loading-scale --tail-df --autocorrelation -o --output --force --format
        --dense -j --jobs --seed -q --quiet""",
}
DATA_KEYWORDS = {
    **dict.fromkeys(["header", "row_labels", "transpose", "table", "covariance", "delimiter", "decimal"]),
    **dict.fromkeys(["day_first", "encoding", "min_prevalence", "scheduler", "progress"]),
    **{"na_values": ["x"], "long": (), "columns": "*", "exclude": "Farms", "covariates": "Mills"},
    **{"transform": "winsorize", "last": 200, "top": 12, "missing": "fill", "standardize": True},
    **{"jobs": 1, "seed": 1, "strict": False},
}
FIT_KEYWORDS = {**DATA_KEYWORDS, "criterion": "ratio", "max_k": 4, "plain": False, "blend": True}


def words(text):
    return set(text.split())


@pytest.mark.parametrize("command", OPTIONS)
def test_every_option_is_taken(command):
    parameters = cli.get_command(None, command).params
    assert words(OPTIONS[command]) <= {
        name for each in parameters for name in each.opts + each.secondary_opts
    }


def test_every_function_takes_its_keywords():
    fit = ipod_cli.ipod(RETURNS, **FIT_KEYWORDS, k=None, lam=None, tune="nodewise", gamma=1, stability=2)
    tilted = ipod_cli.tilt(RETURNS, **FIT_KEYWORDS, type="double", threshold=0.2, max_controls=5)
    count = ipod_cli.estimate_k(RETURNS, **DATA_KEYWORDS, criterion="ratio", max_k=4)
    scenario = {"n": 60, "p": 5, "k": 1, "tail_df": 5, "autocorrelation": 0.1, "loading_scale": 2, "seed": 1}
    simulated = ipod_cli.simulate("chain", **scenario, jobs=1)
    settings = {"methods": ["diagonal"], "k": 1, "folds": 2, "walk_forward": True, "window": 30}
    comparison = ipod_cli.compare(
        simulated.data, truth=simulated.truth, estimates=[simulated.truth], unseen=True, **settings
    )
    assert fit.k == tilted.k == count.k and fit.names == tilted.names == list(count.variables.index)
    assert words(
        """names k blend_weight positive_definite notes summary precision residual_precision loadings scores
        mean scale edges variables factors log_det block to_dense to_frame save"""
    ) <= set(dir(fit))
    assert words("k criteria eigenvalues ratios explained spectrum variables save") <= set(dir(count))
    assert words(
        """held_out_nll held_out_se difference_se min_variance_risk k edges positive_definite seconds note
        entropy_loss frobenius_loss spectral_loss false_positive_rate false_negative_rate f1"""
    ) <= set(comparison.table)
    assert list(comparison.results) == ["diagonal"]


def test_a_result_folder_has_its_files_and_columns(tmp_path):
    arguments = ["ipod", str(RETURNS), "--k", "1", "--stability", "2", "--graphml", "-o", str(tmp_path)]
    assert CliRunner().invoke(cli, arguments).exit_code == 0
    assert words(
        "edges.csv variables.csv factors.csv precision.csv model.npz summary.json network.graphml"
    ) <= {path.name for path in tmp_path.iterdir()}
    for name, header in {
        "edges": "source target partial_correlation residual_precision stability",
        "variables": "variable mean scale residual_precision degree min_variance_weight lambda loading_1",
        "factors": "date factor_1",
    }.items():
        assert " ".join(pd.read_csv(tmp_path / f"{name}.csv")).startswith(header)
    assert words(
        """format_version method n p k edges positive_definite blend_weight lp_certificate details input
        input_digest first_row last_row options version created seconds notes warnings files file_bytes"""
    ) <= set(json.loads((tmp_path / "summary.json").read_text()))
