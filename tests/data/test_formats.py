"""Binary formats, compression, pipes, data in memory, and the limits on size."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ipod_cli.data.formats import columnar
from ipod_cli.data.formats import content as limits
from ipod_cli.data.reading import read_table
from ipod_cli.errors import InputError
from ipod_cli.runtime import machine
from ipod_cli.runtime.workers import Workers


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def dated(table):
    return table.set_axis(pd.to_datetime(table.index))


def zipped(table):
    def save(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("returns.csv", table.to_csv())

    return saved(save)


FORMATS = {
    "gzip": lambda t: gzip.compress(t.to_csv().encode()),
    "bzip2": lambda t: bz2.compress(t.to_csv().encode()),
    "xz": lambda t: lzma.compress(t.to_csv().encode()),
    "zstd": lambda t: pa.compress(t.to_csv().encode(), "zstd", asbytes=True),
    "zstd after a skippable frame": lambda t: b"\x5e*M\x18\2\0\0\0hi" + FORMATS["zstd"](t),
    "zip": zipped,
    "Parquet index": lambda t: t.to_parquet(),
    "Parquet timestamps": lambda t: dated(t)[::-1].to_parquet(row_group_size=7),
    "Parquet column": lambda t: t.reset_index().to_parquet(index=False),
    "Parquet strings": lambda t: t.astype({"alpha": str}).to_parquet(),
    "Parquet decimals": lambda t: t.assign(alpha=[Decimal(f"{x:.4f}") for x in t["alpha"]]).to_parquet(),
    "Parquet periods": lambda t: dated(t).to_period("D").to_parquet(),
    "Parquet column of periods": lambda t: dated(t).to_period("D").reset_index().to_parquet(),
    "Parquet lists": lambda t: t.assign(tags=[["a", "b"]] * 30)[["tags", *t]].to_parquet(),
    "Parquet records": lambda t: t.assign(at=[{"x": 1, "y": [2]}] * 30)[["at", *t]].to_parquet(),
    "Feather periods": lambda t: saved(dated(t).to_period("D").to_feather),
    "Feather": lambda t: saved(t.reset_index().to_feather),
    "xlsx": lambda t: saved(lambda buffer: dated(t).to_excel(buffer, startrow=2, startcol=1)),
}


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_same_as_the_clean_csv(form, piped, clean, write, monkeypatch):
    content = FORMATS[form](clean)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    table = read_table("-" if piped else write(content, "no-extension"))
    assert (table.names, table.row_labels.to_pylist()) == (list(clean.columns), list(clean.index))
    np.testing.assert_array_equal(table.values, clean)


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zstd", "zip", "Parquet index", "Feather", "xlsx"])
def test_a_cut_off_file_is_reported(form, clean, read):
    content = FORMATS[form](clean)
    with pytest.raises(InputError, match="cut off"):
        read(content[: len(content) // 2])


@pytest.mark.parametrize("form", ["xz", "zstd", "bzip2"])
def test_the_content_tells_the_codec_whatever_the_name(form, clean, read, write):
    np.testing.assert_array_equal(read(write(FORMATS[form](clean), "returns.csv.gz")).values, clean)


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020-01", periods=30, freq="M"),
        pd.period_range("1960Q1", periods=30, freq="Q", name="quarter"),
        pd.RangeIndex(1990, 2020, name="year"),
        pd.RangeIndex(100, 160, 2),
        pd.Index(np.arange(30) + 2**60, name="id"),
    ],
)
def test_a_stored_index_gives_the_labels(index, clean, read):
    for source in (clean.set_axis(index).to_parquet(), clean.set_axis(index)):
        assert read(source).row_labels.to_pylist() == list(map(str, index))


def test_stored_periods_are_read_in_a_process_that_has_written_none(clean, write):
    path = write(dated(clean).to_period("D").to_parquet())
    script = "import sys, ipod_cli.data.reading as r; print(r.read_table(sys.argv[1]).row_labels[0])"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "2024-01-02\n"


def test_a_partitioned_folder(clean, read, tmp_path):
    clean.assign(site=["007", "1.10", "1.1"] * 10).to_parquet(tmp_path / "set=a", partition_cols=["site"])
    (tmp_path / "set=a" / "_SUCCESS").touch()
    table = read(tmp_path / "set=a")
    np.testing.assert_array_equal(table.values, clean)
    assert table.text["site"].to_pylist() == ["007", "1.10", "1.1"] * 10


def test_the_parts_of_a_folder_are_read_in_the_order_of_their_numbers(noise, read, tmp_path):
    for part in range(20):
        noise[10 * part : 10 * part + 10].to_parquet(tmp_path / f"part.{part}.parquet", index=False)
    np.testing.assert_array_equal(read(tmp_path).values, noise)


@pytest.mark.parametrize("code", [-99.99, 9.96921e36, -999])
def test_a_code_is_matched_in_single_precision(code, clean, read):
    single = clean.fillna(code).astype("float32")
    for source in (single.to_parquet(), single, saved(lambda buffer: np.save(buffer, single))):
        np.testing.assert_array_equal(np.isnan(read(source, na_values=code).values), clean.isna())


@pytest.mark.parametrize("kind", ["workbook", "DataFrame"])
def test_typed_numbers_neither_vote_on_the_decimal_mark_nor_obey_it(kind, read, workbook):
    def source(text):
        rows = [[text, 5.178], [2.25, 1.125], [text, 0.5]]
        return workbook([["a", "b"], *rows]) if kind == "workbook" else pd.DataFrame(rows, columns=["a", "b"])

    with pytest.raises(InputError, match="--decimal"):
        read(source("4,977"))
    for text, options, value in (
        ("4,977", {"decimal": ","}, 4.977),
        ("4,977", {"decimal": "."}, 4977),
        ("4,5", {}, 4.5),
    ):
        assert read(source(text), **options).values.tolist() == [[value, 5.178], [2.25, 1.125], [value, 0.5]]


def test_stored_decimals_ignore_the_decimal_mark(read):
    table = pd.DataFrame({"a": [Decimal("8.812"), Decimal("1.500")], "b": ["1,5", "2,25"]})
    for source in (table, table.to_parquet()):
        assert read(source, decimal=",").values.tolist() == [[8.812, 1.5], [1.5, 2.25]]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheets_are_skipped(state, noise, read, workbook):
    def hide(book):
        book.active, book.worksheets[0].sheet_state = 1, state

    sheets = [[noise.columns, *(sign * noise.to_numpy()[:9])] for sign in (-1, 1)]
    np.testing.assert_allclose(read(workbook(*sheets, edit=hide)).values, noise[:9])


@pytest.mark.parametrize("value", ["note", 3.5])
@pytest.mark.parametrize("far", [["AMJ50000"], ["XFD1048576"], ["B900000", "ZZ70000"], ["XFD3"], ["XFD1"]])
def test_stray_cells_cost_only_themselves(far, value, noise, read, workbook, notes):
    def scatter(book):
        for cell in far:
            book.active[cell] = value

    table = read(workbook([noise.columns, *noise.to_numpy()], edit=scatter))
    np.testing.assert_allclose(table.select(list("abcdef")).values, noise)
    if far == ["AMJ50000"]:
        assert notes(table)["skipped_lines"].items == ("50000",)


def test_npy(noise, read):
    content = saved(lambda buffer: np.save(buffer, noise))
    np.testing.assert_array_equal(read(content).values, noise)
    with pytest.raises(InputError, match="cut off"):
        read(content[:-8])
    with pytest.raises(InputError, match="cannot be read"):
        read(saved(lambda buffer: np.save(buffer, np.array([{}]))))


def test_tables_are_counted_through_the_sheets(clean, read):
    def save(buffer):
        with pd.ExcelWriter(buffer) as workbook:
            pd.DataFrame({"About": ["Daily returns"]}).to_excel(workbook, sheet_name="notes", index=False)
            clean.to_excel(workbook, sheet_name="first")
            (-clean).to_excel(workbook, sheet_name="second")

    np.testing.assert_array_equal(read(saved(save)).values, clean)
    np.testing.assert_array_equal(read(saved(save), table=2).values, -clean)


def test_parquet_in_batches_on_threads(noise, write, monkeypatch):
    monkeypatch.setattr(columnar, "_BATCH_CELLS", 1)
    mixed = noise.astype({"a": "float32", "b": "float16"}).assign(
        c=pd.array([None, *range(2**40, 2**40 + 199)], "Int64")
    )
    with Workers(2) as workers:
        table = read_table(write(mixed.to_parquet(row_group_size=64)), workers=workers)
    np.testing.assert_array_equal(table.values, mixed.to_numpy(float, na_value=np.nan))


def test_names_of_several_levels_are_joined(clean, read):
    clean.columns = pd.MultiIndex.from_product([["Close"], ["A", "B", "C"]])
    assert read(clean).names == read(clean.to_parquet()).names == ["Close A", "Close B", "Close C"]


def test_a_gene_called_par1_is_not_parquet(read):
    assert read("PAR1,PAR2\n1.5,2.5\n").names == ["PAR1", "PAR2"]


def test_a_dataframe_keeps_its_names_and_every_numeric_column(clean, read):
    table = read(dated(clean).assign(kind="x").rename(columns={"alpha": 7}))
    assert (table.names, table.row_labels.to_pylist()) == (["7", "Größe", "gamma"], list(clean.index))
    assert read(pd.DataFrame({"id": range(9), "x": range(9)})).names == ["id", "x"]
    assert read(pd.DataFrame({"time": pd.arrays.SparseArray(range(9)), "x": range(9)})).names == ["time", "x"]


def test_an_array_is_neither_copied_nor_changed(noise, prepared):
    values = np.array(noise)
    values.flags.writeable = False
    assert np.shares_memory(prepared(values).observations.values, values)
    assert (
        np.isnan(prepared(np.ma.masked_greater(values, 2), transform="rank").values) == (values > 2)
    ).all()


@pytest.mark.parametrize(
    "array", [np.zeros((2, 2, 2)), np.array([["a", "b"]]), np.ones((9, 2), complex), [[1], [1, 2]]]
)
def test_other_arrays_are_refused(array):
    with pytest.raises(InputError, match="the array must"):
        read_table(array)


def test_the_digest_follows_the_bytes(clean, read):
    assert read(clean.to_csv()).digest == read(clean.to_csv()).digest != read(clean[1:].to_csv()).digest


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    for path, problem in ((tmp_path / "absent.csv", "no such file"), (tmp_path, "is a directory")):
        with pytest.raises(InputError, match=f"{path.name}: {problem}"):
            read_table(path)


@pytest.mark.parametrize(
    ("limit", "value", "form"),
    [
        ("MAX_ROWS", 20, "gzip"),
        ("MAX_ROWS", 20, "Parquet index"),
        ("MAX_COLUMNS", 2, "gzip"),
        ("MAX_UNPACKED_BYTES", 999, "gzip"),
        ("MAX_UNPACKED_BYTES", 999, "xlsx"),
    ],
)
def test_input_past_a_limit_is_refused(limit, value, form, clean, read, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="the limit of"):
        read(FORMATS[form](clean))


def test_a_file_too_large_for_memory_is_refused_from_its_head(read, monkeypatch):
    monkeypatch.setattr(machine, "usable_memory", lambda: 8_000_000)
    with pytest.raises(InputError, match=r"reading about [\d,]+ rows of 2 columns needs about 16 MB"):
        read("a,b\n" + "1.5,2.5\n" * 500_000)
