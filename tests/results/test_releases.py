"""A folder of each release opens whole, with the numbers that it wrote. Never write these folders again.

From 0.2.0 on, each has beside it the first scores of data.csv and one portfolio's risk, as that release gave.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import ipod_cli

STORED = Path(__file__).with_name("releases")
RELEASES = re.findall(
    r"^## (\d+\.\d+\.\d+)", (STORED.parents[2] / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE
)

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def test_the_changelog_starts_with_this_version():
    assert RELEASES[0] == ipod_cli.__version__ and RELEASES[-1] == "0.1.0"


@pytest.mark.parametrize("release", RELEASES)
def test_every_table_is_as_it_was_written(release):
    folder = STORED / release
    result, summary = ipod_cli.load(folder), json.loads((folder / "summary.json").read_text("utf-8"))
    assert summary.items() <= result.summary.items()
    assert_allclose(result.to_dense(), pd.read_csv(folder / "precision.csv", index_col=0), rtol=1e-12)
    for name in {"edges", "pairs", "variables", "factors"} & {file.stem for file in folder.iterdir()}:
        written = pd.read_csv(folder / f"{name}.csv")
        assert_frame_equal(getattr(result, name).reset_index()[written.columns], written, rtol=1e-10)


@pytest.mark.parametrize("release", RELEASES[:-1])
def test_scores_and_risk_are_those_that_the_release_gave(release):
    result = ipod_cli.load(STORED / release)
    found = {
        "scores": result.score(STORED / "data.csv").head(5),
        "risk": result.risk(result.variables["mean"]),
    }
    for name, table in found.items():
        written = pd.read_csv(STORED / f"{release}.{name}.csv", index_col=0)
        assert_frame_equal(table[written.columns], written, rtol=1e-9)
    assert result.min_variance_risk == pytest.approx(result.summary["min_variance_risk"])


def test_a_folder_of_the_first_release_gives_risk_but_no_scores():
    old = ipod_cli.load(STORED / "0.1.0")
    variance = np.linalg.inv(old.to_dense()).sum()
    assert old.risk(np.ones(len(old.names)))["volatility"].item() == pytest.approx(variance**0.5)
    with pytest.raises(ipod_cli.InputError, match="fit it again"):
        old.score(np.ones((2, len(old.names))))
