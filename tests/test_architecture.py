"""The modules import one way, even where an import waits until it is needed."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import ipod_cli

PACKAGE = Path(ipod_cli.__file__).parent


def test_no_modules_import_each_other():
    files = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file
        for file in PACKAGE.rglob("*.py")
    }
    imports = {
        name: {
            target
            for node in ast.walk(ast.parse(file.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom)
            for target in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            if target in files
        }
        for name, file in files.items()
    }
    assert "ipod_cli.results.risk" in imports["ipod_cli.results.result"]
    TopologicalSorter(imports).prepare()
