import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ipod_cli.data.formats import bulk, delimited
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.options.data import InputOptions


@pytest.fixture
def clean():
    """A small dated table of returns, with one gap."""
    values = np.random.default_rng(0).normal(size=(30, 3)) * [1, 10, 3000]
    dates = pd.bdate_range("2024-01-02", periods=30).strftime("%Y-%m-%d").rename("date")
    table = pd.DataFrame(values.round(4), index=dates, columns=["alpha", "Größe", "gamma"])
    table.iloc[3, 1] = np.nan
    return table


@pytest.fixture
def noise():
    """200 × 6 independent normal values, in columns a to f."""
    return pd.DataFrame(np.random.default_rng(1).normal(size=(200, 6)), columns=list("abcdef"))


@pytest.fixture
def write(tmp_path):
    def write(content, name="input.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Read a file's content, a path or a DataFrame."""

    def read(source, **options):
        return read_table(
            write(source) if isinstance(source, str | bytes) else source, InputOptions(**options)
        )

    return read


@pytest.fixture
def prepared(read):
    def prepared(source, **options):
        return prepare(read(source, **options), InputOptions(**options))

    return prepared


@pytest.fixture(scope="session")
def notes():
    """A table's notes by kind."""
    return lambda table: {note.kind: note for note in table.notes}


@pytest.fixture(params=["whole", "by columns", "by cells"])
def route(request, monkeypatch):
    """Send a small file down each of the routes that a file's size chooses between."""
    if request.param != "whole":
        monkeypatch.setattr(delimited, "HEAD_BYTES", 1)
        monkeypatch.setattr(bulk, "PIECE_BYTES", 200)
        monkeypatch.setattr(bulk, "WIDE", 1 if request.param == "by cells" else 1000)
    return request.param


@pytest.fixture(scope="session")
def workbook():
    """The bytes of an xlsx file with a sheet for each list of rows. `edit` may change it first."""

    def workbook(*sheets, edit=lambda book: None):
        book, buffer = openpyxl.Workbook(), io.BytesIO()
        book.remove(book.active)
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(list(row))
        edit(book)
        book.save(buffer)
        return buffer.getvalue()

    return workbook
