"""An ordinary text file reads as its clean form, and an ambiguous one names the option that settles it."""

import re

import numpy as np
import pandas as pd
import pytest

from ipod_cli.data.formats import delimited
from ipod_cli.data.formats.grid import Grid
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions


def with_line(text, position, line):
    lines = text.splitlines()
    lines.insert(position, line)
    return "\n".join(lines) + "\n"


def european(table, **options):
    spelt = table.map(lambda value: f"{value:,.4f}".translate(str.maketrans(",.", ".,")), na_action="ignore")
    return spelt.to_csv(sep=";", **options)


FORMS = {
    "clean": lambda t: t.to_csv(),
    "tabs": lambda t: t.to_csv(sep="\t"),
    "pipes": lambda t: t.to_csv(sep="|"),
    "spaces": lambda t: t.to_csv(sep=" ", na_rep="NA"),
    "aligned": lambda t: t.reset_index().to_string(index=False),
    "decimal commas": lambda t: t.to_csv(sep=";", decimal=","),
    "thousands points": european,
    "thousands commas": lambda t: t.map("{:,.4f}".format, na_action="ignore").to_csv(),
    "typographic minus": lambda t: t.to_csv().replace(",-", ",−"),
    "currency": lambda t: t.map("${:.4f}".format, na_action="ignore").to_csv(),
    "all quoted": lambda t: t.to_csv(quoting=1),
    "padded": lambda t: t.to_csv().replace(",", " , "),
    "CRLF": lambda t: t.to_csv(lineterminator="\r\n"),
    "CR": lambda t: t.to_csv(lineterminator="\r"),
    "no last newline": lambda t: t.to_csv().rstrip(),
    "byte-order mark": lambda t: t.to_csv().encode("utf-8-sig"),
    "UTF-16": lambda t: t.to_csv(sep="\t").encode("utf-16"),
    "Windows-1252": lambda t: t.to_csv().encode("cp1252"),
    **{f"gap as {gap}": lambda t, gap=gap: t.to_csv(na_rep=gap) for gap in ("NA", "NaN", ".", "#N/A")},
    "short header": lambda t: t.to_csv(index_label=False),
    "trailing separators": lambda t: t.to_csv().replace("\n", ",\n"),
    "trailing separators below the header": lambda t: t.to_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "titles": lambda t: "Returns, daily\nVersion,2\n\n" + t.to_csv(),
    "padded title": lambda t: "Returns,,,\n,,,\n" + t.to_csv(),
    "comments": lambda t: "# made on 2 May, at 9\n" + with_line(t.to_csv(), 9, "# a remark"),
    "empty rows": lambda t: with_line(with_line(t.to_csv(), 9, ""), 1, "  ") + ",,,\n,,,\n",
    "footer": lambda t: t.to_csv() + "\nCopyright 2024, Someone\nRows,30\n",
    "narrower second table": lambda t: t.to_csv() + "\nAnnual\n" + t[["alpha"]].to_csv(),
    "padded footer": lambda t: t[::-1].to_csv() + ",,,\nSource: someone,,,\n",
    "wide footer": lambda t: t.to_csv() + "End" + "," * 20_000 + "\n",
    "wide footer of words": lambda t: t.to_csv() + "\n" + "word," * 20_000 + "\n",
    "wide title": lambda t: "Returns" + "," * 20_000 + "\n" + t.to_csv(),
    "totals": lambda t: t.to_csv() + "Total,1,2,3\nMean,1,2,3\n",
    "unlabelled totals": lambda t: t.to_csv() + "," + ",".join(map(str, t.sum().round(4))) + "\n",
    "second table": lambda t: t.to_csv() + "\nAnnual\n" + (t * 2).to_csv(),
    "concatenated": lambda t: t[:12].to_csv() + t[12:].to_csv(),
    "newest first": lambda t: t[::-1].to_csv(),
    "shuffled": lambda t: t.sample(frac=1, random_state=0).to_csv(),
    "counter before the dates": lambda t: t.reset_index().to_csv(),
    "dates last": lambda t: t.assign(date=t.index).to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_as_the_clean_form(form, clean, read, route):
    table = read(FORMS[form](clean))
    assert table.names == list(clean.columns)
    assert table.row_labels.to_pylist() == list(clean.index)
    np.testing.assert_array_equal(table.values, clean)


@pytest.mark.parametrize(
    "form",
    [
        "clean",
        "decimal commas",
        "all quoted",
        "trailing separators",
        "titles",
        "CRLF",
        "footer",
        "padded footer",
        "wide footer",
        "wide title",
    ],
)
def test_clean_bodies_are_read_in_bulk(form, clean, read, route, monkeypatch):
    if route != "whole":
        monkeypatch.delattr(delimited, "_read_loose")
    assert read(FORMS[form](clean)).values.shape == (30, 3)


def test_the_lines_of_a_footer_are_named_and_its_codes_obeyed(clean, read, route, notes):
    table = read(clean.to_csv(na_rep="-999") + "\nMissing values are -999\n")
    assert notes(table)["skipped_lines"].items == ("33",)
    np.testing.assert_array_equal(table.values, clean)


def test_many_comments_do_not_hide_the_delimiter(clean, read):
    np.testing.assert_array_equal(
        read("# a remark, among many\n" * 300 + clean.to_csv(sep="\t")).values, clean
    )


def test_a_wide_line_costs_only_itself():
    rows = [["1", "2"]] * 1000 + [["End", "2024", *[""] * 20_000]]
    assert Grid.of(enumerate(rows), InputOptions()).numbers.size < 50_000


LONG_CELLS = {
    "equal lists": lambda row: ";".join(f"Q{member:05}" for member in range(100)),
    "lists of numbers": lambda row: ";".join(str(member * 37) for member in range(200 + row % 7)),
    "lists with commas": lambda row: ",".join(f"GO:{member:07}" for member in range(80)),
    "lists with pipes": lambda row: "|".join(f"k__{member}" for member in range(150)),
    "prose": lambda row: "a long description, of a gene; " * (20 + row % 3),
    "several lines": lambda row: 'some words, "quoted" too\n' * 40 + "end",
    "one huge cell": lambda row: "word " * (30_000 if row == 20 else 1) + "end",
}


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("cell", LONG_CELLS)
def test_long_cells_do_not_hide_the_delimiter(cell, delimiter, position, clean, read, route):
    described = clean.copy()
    described.insert(position, "about", [LONG_CELLS[cell](row) for row in range(30)])
    table = read(described.to_csv(sep=delimiter))
    np.testing.assert_array_equal(table.values, clean)
    assert table.text["about"].to_pylist() == [cell.strip() for cell in described["about"]]


@pytest.mark.parametrize("form", ["%.4f", "%.6e", None])
@pytest.mark.parametrize(
    "options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "lineterminator": "\r\n"}]
)
def test_a_file_cut_inside_its_last_number_gets_a_warning(form, options, noise, read, route, notes):
    text = noise.to_csv(float_format=form, **options).rstrip()
    assert "cut_off" not in notes(read(text))
    assert notes(read(text[: -9 if form != "%.4f" else -2]))["cut_off"].warning


def test_quoted_labels_keep_their_separators(clean, read, route):
    clean.index = [f'Smith, "{row}"' for row in range(30)]
    assert read(clean.to_csv()).row_labels.to_pylist() == list(clean.index)


@pytest.mark.parametrize("row", [0, 4, 29])
def test_a_bad_cell_is_named(row, clean, read, route):
    dirty = clean.astype(object)
    dirty.iloc[row, 2] = "1.2.3"
    with pytest.raises(
        InputError, match=rf"input.csv: row {row + 1} \(line {row + 2}\), column gamma: '1.2.3'"
    ):
        read(dirty.to_csv())
    assert np.isnan(read(dirty.to_csv(), na_values="1.2.3").values[row, 2])
    assert read(dirty.to_csv(), exclude="gamma").names == ["alpha", "Größe"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: text.rindex(",")], "line 31 has 3 fields.*cut off"),
        (lambda text: text + "2024-0", "line 32 has 1 field.*cut off"),
        (lambda text: with_line(text, 20, "2024-01-01,1,2,3,4"), "line 21 has 5 fields between ','"),
        (lambda text: with_line(text, 20, "2024-01-01,closed,closed,closed"), "line 21.*'closed'"),
        (lambda text: with_line(text, 20, '"2024-01-01,1,2,3'), "quote opens on line 21"),
        (lambda text: "", "empty"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: bytes(range(256)), "not text"),
    ],
)
def test_damage_is_reported(damage, message, clean, read, route):
    with pytest.raises(InputError, match=message):
        read(damage(clean.to_csv()))


def test_numbers_in_an_unknown_notation_are_not_dropped_as_text(clean, read):
    clean["gamma"] = [f"({abs(value)})" for value in clean["gamma"]]
    with pytest.raises(InputError, match=r"column gamma: '\("):
        read(clean.to_csv())


def test_percentages_are_fractions(read, notes):
    table = read("a,b\n1.5%,2\n-3 %,4\n")
    assert table.values[:, 0].tolist() == [0.015, -0.03]
    assert "number_format" in notes(table)


def test_a_mark_that_may_separate_thousands_asks(read):
    text = "a;b\n1,234;5\n2,500;7\n"
    with pytest.raises(InputError, match="--decimal"):
        read(text)
    assert read(text, decimal=",").values[0, 0] == 1.234
    assert read(text, decimal=".").values[0, 0] == 1234


def test_an_excluded_column_raises_no_doubt_about_the_mark(read):
    text = "a\tb\tvisits\n" + "3\t5\t1,234\n4\t2\t2,500\n" * 3
    assert read(text, exclude="visits").values[1].tolist() == [4, 2]
    with pytest.raises(InputError, match=r"column visits: '1,234'.*--decimal"):
        read(text)


def test_another_encoding_can_be_named(read):
    assert read("цена,объём\n1,2\n".encode("cp1251"), encoding="cp1251").names == ["цена", "объём"]


@pytest.mark.parametrize("written", ["utf-8", "utf-8-sig"])
def test_a_given_encoding_goes_straight_to_the_codec(written, clean, read, route):
    assert read(clean.to_csv().encode(written), encoding="utf-8-sig").names == list(clean.columns)
    with pytest.raises(InputError, match="--encoding ascii"):
        read(clean.to_csv().encode(written), encoding="ascii")


def test_stacked_tables_and_declared_codes(clean, read, notes):
    text = "Missing data are indicated by -99.99 or -999.\n\nMonthly\n" + clean.to_csv(na_rep="-99.99")
    text += "\n\nAnnual\n" + clean[:8].to_csv(na_rep="-999")
    first = read(text)
    assert "table 1 of 2" in notes(first)["several_tables"].message
    np.testing.assert_array_equal(first.values, clean)
    np.testing.assert_array_equal(read(text, table=2).values, clean[:8])
    with pytest.raises(InputError, match="holds 2 tables"):
        read(text, table=3)


def test_a_first_row_of_gaps_is_a_row(clean, read):
    clean.iloc[0] = np.nan
    for gap in ("", "NA", "#VALUE!"):
        np.testing.assert_array_equal(read(clean.to_csv(na_rep=gap)).values, clean)


def test_several_header_rows_are_joined(clean, read):
    clean.columns = pd.MultiIndex.from_tuples([("A", "Open"), ("A", "Close"), ("B", "Close")])
    table = read(clean.to_csv())
    assert (table.names, table.row_label_name) == (["A Open", "A Close", "B Close"], "date")
    assert read(clean.to_csv().replace("A,A", "A,")).names == table.names
    np.testing.assert_array_equal(table.values, clean)


def test_names_one_column_to_the_left_ask(noise, read):
    noise.index = [f"s{row}" for row in noise.index]
    text = noise.to_csv(index_label=False).replace("\n", ",\n", 1)
    with pytest.raises(InputError, match="--row-labels"):
        read(text)
    assert read(text, row_labels=True).names == list("abcdef")


def test_awkward_names_are_kept_and_made_unique(read, notes):
    table = read("NA,x,x,x_2,,β,'=1+1\n" + "1.5,2.5,3.5,4.5,5.5,6.5,7.5\n" * 3)
    assert table.names == ["NA", "x", "x_3", "x_2", "V5", "β", "=1+1"]
    assert notes(table)["renamed_columns"].items == ("x_3", "V5")


@pytest.mark.parametrize(
    "names",
    [[0, 1, 2, 3, 4, 5], [1377, 92, 2487, 5, 11, 700], [0.25, 0.5, 1, 2, 5, 10], [7, "7_2", 9, 21, 4, 80]],
)
def test_numbers_as_names(names, noise, read):
    noise.columns = names = [str(name) for name in names]
    table = read(noise.to_csv(index=False))
    assert (table.names, len(table.values)) == (names, 200)


def test_no_header(noise, read, notes):
    for data in (noise, (noise > 0) * 1):
        table = read(data.to_csv(index=False, header=False))
        np.testing.assert_array_equal(table.values, data)
        assert table.names[:2] == ["V1", "V2"] and "no_header" in notes(table)


def test_a_first_row_that_could_be_either_asks(noise, read):
    text = (noise * 1000).astype(int).to_csv(index=False, header=False)
    with pytest.raises(InputError, match="--header or --no-header"):
        read(text)
    assert (len(read(text, header=True).values), len(read(text, header=False).values)) == (199, 200)


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_numpy_savetxt(delimiter, noise, read, tmp_path):
    np.savetxt(tmp_path / "x.txt", noise, delimiter=delimiter, header=delimiter.join(noise.columns))
    table = read(tmp_path / "x.txt")
    assert table.names == list("abcdef")
    np.testing.assert_array_equal(table.values, noise)


def test_an_all_empty_last_column_keeps_its_name(noise, read):
    assert (
        read(re.sub(r"^a,b,c,d,e,f,", "a,b,c,d,e,f,g", noise.to_csv(index=False).replace("\n", ",\n"))).names[
            -1
        ]
        == "g"
    )
