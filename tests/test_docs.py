"""The manual's commands run, and its generated parts are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs" / "generate_commands.py"))["reference"]()
    written = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert written == reference, "run: python docs/generate_commands.py"


@pytest.mark.parametrize("page", ["returns", "genes", "cron", "python", "report", "compare", "inference"])
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("sample_data").symlink_to(ROOT / "sample_data")
    variables = {}
    for language, code in CODE.findall((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")):
        if language == "python":
            exec(code, variables)
        else:
            outcome = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", code], capture_output=True, check=False
            )
            assert outcome.returncode == 0, outcome.stderr.decode()
    assert list(Path("out").rglob("edges.csv"))


def test_the_generator_writes_the_sample_data(tmp_path):
    runpy.run_path(str(ROOT / "sample_data" / "generate.py"))["write"](tmp_path)
    for path in tmp_path.iterdir():
        read = pd.read_parquet if path.suffix == ".parquet" else pd.read_csv
        pd.testing.assert_frame_equal(read(path), read(ROOT / "sample_data" / path.name))
