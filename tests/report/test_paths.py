"""No page tells where its sender keeps the files."""

import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import ipod_cli
from ipod_cli.cli.main import cli
from ipod_cli.results.report.paths import file_names, input_name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender") / "secret (plans)"
    (folder / "again").mkdir(parents=True)
    rng, rows = np.random.default_rng(0), pd.Index([f"r{i}" for i in range(80)], name="row")
    data = pd.DataFrame(rng.standard_normal((80, 4)), rows, ["a", "b", "c", "EUR/USD"])
    data.to_csv(folder / "data.csv")
    data.to_csv(folder / "again" / "data.csv")
    # Its title earns a note of its own, which starts with the path.
    (folder / "age.csv").write_text("A title\n\n" + pd.Series(rng.random(80), rows, name="age").to_csv())
    pd.Series(rng.random(80), name="dose").to_csv(folder / "dose.csv", index=False)
    pd.Series(["in/out", "home"] * 40, rows, name="site").to_csv(folder / "sites.csv")
    (folder / "kinds.csv").write_text("a,first\nb,second\n")
    ipod_cli.ipod(data).save(folder / "diagonal")
    ipod_cli.ipod(data).save(folder / "earlier")
    return folder


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "ipod @data.csv --covariates @age.csv,@dose.csv,EUR/USD --groups @kinds.csv",
            ["age.csv,dose.csv,EUR/USD", "joined age.csv on", "joined dose.csv by", "age.csv: "],
        ),
        ("tilt @data.csv --group-by @sites.csv", ["of data.csv (site in/out)", "joined sites.csv on"]),
        ("estimate-k @data.csv --covariates @age.csv", ["of data.csv"]),
        ("diff @data.csv --group-by @sites.csv --covariates @age.csv", ["in data.csv", "in/out (n = 40)"]),
        ("diff @again/data.csv @again/../data.csv", ["again/data.csv (n = 80)"]),
        ("compare @data.csv --methods sample --truth @diagonal --estimate @earlier", ["earlier: may have"]),
    ],
)
def test_files_go_by_their_names_alone(arguments, expected, folder, tmp_path, open_report):
    words = [word.replace("@", f"{folder}/") for word in arguments.split()]
    outcome = CliRunner().invoke(cli, [*words, "-o", str(tmp_path), "--report", "-j", "1"])
    assert outcome.exit_code == 0, outcome.output
    reports = sorted(tmp_path.rglob("report.html"))
    for report in reports:
        assert "secret (plans)" not in (text := report.read_text("utf-8")) and folder.parent.name not in text
    page = open_report(shutil.copy, reports[-1])
    for text in expected:
        expect(page.locator("main")).to_contain_text(text)


def test_files_of_one_name_keep_the_folders_that_differ():
    paths = ["/home/me/old/x.csv", "/home/me/new/x.csv", r"C:\Users\me\y.csv", "/home/me/out/ipod/", "ipod"]
    assert file_names(paths) == ["old/x.csv", "new/x.csv", "y.csv", "out/ipod", "ipod"]


def test_a_folder_written_on_another_system_hides_its_path_too():
    assert input_name({"input": r"C:\Users\me (work)\data (1).csv"}) == "data (1).csv"
