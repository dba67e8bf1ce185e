"""A labelled table, written in any supported form, reads back with the same names, keys and values."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ipod_cli.data.reading import read_table
from ipod_cli.options.data import InputOptions

# The prefix keeps a word from being a known heading, a gap, a formula or a number.
WORDS = st.text("ab1.,;|\t \"'#é中", max_size=6).map(lambda text: f"w{text}".strip())
CODES = st.from_regex(r"[1-9]\.[1-9]0{0,2}|0{0,3}[1-9]{1,2}|[1-9]{17,19}|[1-9]e[1-9]", fullmatch=True)
VALUES = st.floats(-1e15, 1e15).map(lambda value: float(f"{value:.12g}")) | st.just(np.nan)


@st.composite
def tables(draw):
    keys = draw(
        st.lists(draw(st.sampled_from([WORDS, CODES, WORDS | CODES])), min_size=3, max_size=7, unique=True)
    )
    names = draw(st.lists(WORDS, min_size=3, max_size=5, unique=True))
    values = draw(arrays(float, (len(keys), len(names)), elements=VALUES))
    # Every row and column has a number, which also settles the decimal mark, and no row sums the others.
    values[:, 0], values[0] = 0.25 - np.arange(len(keys)), 0.25 + np.arange(len(names))
    return pd.DataFrame(values, pd.Index(keys, name="key"), names)


def as_wide(table):
    return table.reset_index(), {"row_labels": True}


def as_transposed(table):
    return table.T.rename_axis("name").reset_index(), {"transpose": True, "header": True}


def as_long(table):
    return table.reset_index().melt("key", var_name="name"), {"long": "key,name,value"}


@st.composite
def text_writers(draw):
    delimiter = draw(st.sampled_from(",;\t|"))
    style = {
        "sep": delimiter,
        "decimal": draw(st.sampled_from(".," if delimiter != "," else ".")),
        "lineterminator": draw(st.sampled_from(["\n", "\r\n"])),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        "na_rep": draw(st.sampled_from(["", "NA"])),
    }
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    pack = draw(st.sampled_from([bytes, gzip.compress]))
    return lambda table: pack(table.to_csv(index=False, **style).encode(encoding))


def binary_writer(method, **options):
    def write(table):
        getattr(table, method)(buffer := io.BytesIO(), **options)
        return buffer.getvalue()

    return write


WRITERS = text_writers() | st.sampled_from(
    [binary_writer("to_parquet"), binary_writer("to_feather"), binary_writer("to_excel", index=False), None]
)


@settings(max_examples=200)
@given(tables(), st.sampled_from([as_wide, as_transposed, as_long]), WRITERS)
def test_round_trip(tmp_path_factory, table, arrange, write):
    source, options = arrange(table)
    if write:
        content, source = write(source), tmp_path_factory.getbasetemp() / "table"
        source.write_bytes(content)
    found = read_table(source, InputOptions(**options))
    assert (found.names, found.row_labels.to_pylist()) == (list(table.columns), list(table.index))
    np.testing.assert_array_equal(found.values, table)
