"""Row labels, time order, and tables that are not one row for each observation."""

import numpy as np
import pandas as pd
import pytest

from ipod_cli.data.table.reshaping import split_groups
from ipod_cli.errors import InputError

MONTHS = pd.date_range("1960-01-01", periods=200, freq="MS")


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("", range(200)),
        ("", range(1, 201)),
        ("Unnamed: 0", range(0, 400, 2)),
        ("n", range(1, 201)),
        ("when", MONTHS.strftime("%Y%m")),
        ("when", MONTHS.strftime("%Y%m%d")),
        ("subject_id", np.random.default_rng(0).permutation(200) + 5000),
        ("time", np.arange(200) + 0.5),
        ("code", [f"{row:04}" for row in range(0, 600, 3)]),
        ("sample", ["NA", *map(str, range(198)), "x"]),
    ],
)
def test_a_first_column_of_labels_is_no_variable(name, labels, noise, read):
    table = read(noise.set_axis(pd.Index(labels, name=name)).to_csv())
    assert table.names == list("abcdef")
    assert table.row_labels.to_pylist() == [str(label) for label in labels]


def test_numeric_dates_and_identifiers_further_right_are_no_variables(noise, read):
    table = read(noise.assign(id=range(900, 500, -2), date=MONTHS.strftime("%Y%m%d")).to_csv(index=False))
    assert (table.names, table.row_label_name, list(table.text)) == (list("abcdef"), "date", ["id", "date"])


def test_the_flags_overrule_the_guess(noise, read):
    assert read(noise.rename_axis("n").to_csv(), row_labels=False).names[0] == "n"
    rising = noise.set_axis(pd.Index(np.arange(200) ** 2, name="size")).to_csv()
    with pytest.raises(InputError, match=r"--row-labels.*--no-row-labels"):
        read(rising)
    assert read(rising, row_labels=False).names[0] == read(rising, exclude="size").names[0] == "size"
    assert read(rising, row_labels=True).names[0] == "a"


def test_a_variable_called_time_stays_one(noise, read):
    assert read(noise.rename(columns={"a": "time"}).to_csv(index=False)).names[0] == "time"


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y%m", "%Y-%m", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d %b %Y", "%b-%y", "%m/%d/%y %H:%M",
     "%Y-%m-%dT%H:%M:%S+01:00"],
)  # fmt: skip
def test_dated_rows_are_put_in_time_order(form, noise, read, notes):
    table = read(noise.set_axis(MONTHS.strftime(form))[::-1].to_csv())
    np.testing.assert_array_equal(table.values, noise)
    assert "time_order" in notes(table)


@pytest.mark.parametrize(
    "labels", [range(1800, 2000), range(45000, 45200), pd.period_range("1960Q1", periods=200, freq="Q")]
)
def test_years_day_counts_and_quarters_are_dates(labels, noise, read):
    np.testing.assert_array_equal(
        read(noise.set_axis(pd.Index(labels, name="date"))[::-1].to_csv()).values, noise
    )


def test_dates_whose_order_depends_on_the_reading_ask(read):
    text = "date,x\n01/03/2024,1.5\n02/01/2024,2.5\n03/02/2024,3.5\n01/02/2024,4.5\n"
    with pytest.raises(InputError, match="--day-first or --month-first"):
        read(text)
    assert read(text, day_first=True).values[:, 0].tolist() == [2.5, 4.5, 3.5, 1.5]
    assert read(text, day_first=False).values[:, 0].tolist() == [4.5, 1.5, 2.5, 3.5]


def test_a_label_that_is_no_date_is_named(clean, read, notes):
    table = read(clean.to_csv().replace("2024-01-10", "2024-01-41"))
    assert notes(table)["undated_rows"].items == ("row 7 (2024-01-41)",)
    np.testing.assert_array_equal(
        read(clean[::-1].to_csv().replace("2024-01-10", "2024-01-41")).values, clean
    )


def test_transformation_codes_are_applied(read):
    levels = np.exp(np.random.default_rng(0).normal(size=(12, 7)))
    rows = pd.DataFrame(levels, index=MONTHS[:12].strftime("%m/%d/%Y")).to_csv(header=False)
    table = read("sasdate,a,b,c,d,e,f,g\nTransform:,1,2,3,4,5,6,7\n" + rows)
    x = levels.T
    expected = [
        x[0],
        np.diff(x[1]),
        np.diff(x[2], 2),
        np.log(x[3]),
        np.diff(np.log(x[4])),
        np.diff(np.log(x[5]), 2),
    ]
    expected.append(np.diff(x[6, 1:] / x[6, :-1]))
    np.testing.assert_allclose(table.values.T, [series[-10:] for series in expected])
    assert table.row_labels[0].as_py() == "03/01/1960"


@pytest.mark.parametrize(
    ("preamble", "corner", "options"),
    [
        ("#1.2\n6\t200\n", "Name", {}),
        ("# From a biom file\n", "#OTU ID", {}),
        ("", "gene", {"transpose": True}),
    ],
)
def test_variables_in_rows(preamble, corner, options, noise, read):
    genes = noise.T.add_prefix("s").set_axis(pd.Index(["NA", "b", "b", "4", "e", "MAX"], name=corner))
    genes.insert(0, "Description", list("uvwxyz"))
    table = read(preamble + genes.to_csv(sep="\t"), **options)
    np.testing.assert_array_equal(table.values, noise)
    assert table.names == ["NA", "b", "b_2", "4", "e", "MAX"]
    assert table.annotations == {"Description": list("uvwxyz")}
    assert table.row_labels[0].as_py() == "s0"


def test_a_gct_file_must_have_the_shape_it_declares(read):
    with pytest.raises(InputError, match="promises 4 rows"):
        read("#1.2\n4\t2\nName\tDescription\ts\tt\n" + "g\tna\t1.5\t2\n" * 3)


FRED = "sasdate,a,b,c\nTransform:,2,5,{}\n" + "".join(
    f"{month}/1/1960,{month**2},{month},{month - 3}\n" for month in range(1, 10)
)


@pytest.mark.parametrize("code", [4, 5, 6, 7])
def test_a_value_that_its_code_forbids_blanks_that_series_only(code, read, notes):
    table = read(FRED.format(code))
    assert np.isnan(table.values[:, 2]).all() and table.values[-2:, 0].tolist() == [15, 17]
    assert notes(table)["impossible_codes"].items == ("c",)


@pytest.mark.parametrize("code", [6, 9, ""])
@pytest.mark.parametrize("options", [{"exclude": "c"}, {"columns": "a,b"}])
def test_the_code_of_an_excluded_series_does_not_matter(code, options, read):
    table = read(FRED.format(code), **options)
    assert table.values[:, 0].tolist() == list(range(3, 18, 2))
    assert not any(note.warning for note in table.notes)


def test_long_form(clean, read):
    long = clean.melt(ignore_index=False, var_name="ticker").dropna().iloc[::-1]
    table = read(long.to_csv(), long="date,ticker,value")
    np.testing.assert_array_equal(table.values, clean[table.names])
    assert table.row_labels.to_pylist() == list(clean.index)
    with pytest.raises(InputError, match="rows 1 and 90 give different values"):
        read(pd.concat([long, long[:1].assign(value=7)]).to_csv(), long="date,ticker,value")
    with pytest.raises(InputError, match="did you mean 'ticker'"):
        read(long.to_csv(), long="date,tiker,value")


def test_long_form_in_groups(clean, read):
    long = clean.melt(ignore_index=False)
    both = pd.concat([long.assign(site="x"), long.assign(site="y", value=-long["value"])])
    groups = split_groups(read(both.to_csv(), long="date,variable,value", group_by="site"), "site")
    np.testing.assert_array_equal(groups["y"].values, -clean)


@pytest.mark.parametrize("keys", [["NA", "EU"], [2, 1]])
def test_groups(keys, noise, read):
    groups = split_groups(read(noise.assign(site=keys * 100).to_csv(index=False)), "site")
    assert list(groups) == [str(key) for key in keys]
    second = groups[str(keys[1])]
    np.testing.assert_array_equal(second.values, noise[1::2])
    assert (second.names, second.text, second.row_labels[0].as_py()) == (list("abcdef"), {}, 2)


def test_groups_of_one_row_are_refused(noise, read):
    with pytest.raises(InputError, match="200 groups of 200 rows"):
        split_groups(read(noise), "a")
