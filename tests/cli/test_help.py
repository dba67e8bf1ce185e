import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import ipod_cli
from ipod_cli.cli.main import cli


@pytest.mark.parametrize("command", ["", *cli.commands])
def test_help_imports_no_heavy_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "ipod_cli", *command.split(), "--help"]
    outcome = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "rich", "pyarrow", "importlib.metadata"}
    assert "Example" in outcome.stdout


@pytest.mark.parametrize("name", ["ipod", "tilt", "diff", "estimate-k", "completion"])
def test_the_examples_parse(name):
    command = cli.get_command(None, name)
    for example in command.examples:
        words = shlex.split(example.partition(f"ipod-cli {name} ")[2].split("|")[0].split(">")[0])
        assert words
        assert not command.make_context(name, words).args


def test_version(run):
    assert run("--version").stdout == f"ipod-cli {ipod_cli.__version__}\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_a_completion_script_is_printed(run, shell):
    assert f"_IPOD_CLI_COMPLETE={shell}_complete" in run("completion", shell).stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [("est", "plain,estimate-k"), ("ipod --crit", "plain,--criterion"), ("tilt --type d", "plain,double")],
)
def test_completion_offers_commands_options_and_values(line, offered):
    words = {"COMP_WORDS": f"ipod-cli {line}", "COMP_CWORD": str(len(line.split()))}
    outcome = CliRunner().invoke(cli, env={"_IPOD_CLI_COMPLETE": "bash_complete", **words})
    assert outcome.stdout.split() == [offered]
