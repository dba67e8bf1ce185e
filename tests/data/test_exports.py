"""Tables as omics, market and survey software writes them, and the good ones that only resemble those."""

import numpy as np
import pandas as pd
import pytest

from ipod_cli.data.table.reshaping import split_groups
from ipod_cli.errors import InputError

GENES = [f"g{row}" for row in range(40)]
SAMPLES = [f"s{column}" for column in range(8)]


@pytest.fixture
def counts():
    """Genes in rows."""
    return pd.DataFrame(np.random.default_rng(0).poisson(90, (40, 8)), GENES, SAMPLES)


@pytest.fixture
def panel():
    """Six firms in 24 months, one line for each."""
    firms, dates = 10001 + 7 * np.arange(6), pd.date_range("2020-01-28", periods=24, freq="30D").astype(str)
    lines = pd.MultiIndex.from_product([firms, dates], names=["PERMNO", "date"]).to_frame(index=False)
    return lines.join(pd.DataFrame(np.random.default_rng(0).normal(size=(144, 2)), columns=["RET", "PRC"]))


@pytest.mark.parametrize("heading", ["Geneid", "gene_id", "ID_REF", "clade_name", "Protein IDs", "#OTU ID"])
def test_a_known_heading_puts_the_variables_in_rows(heading, counts, read, notes, route):
    counts = counts.rename_axis(heading)
    for source in (counts.to_csv(sep="\t"), counts.reset_index().to_csv(), counts.to_parquet()):
        table = read(source)
        assert (table.names, table.row_labels.to_pylist()) == (GENES, SAMPLES) and "transposed" in notes(
            table
        )
        np.testing.assert_array_equal(table.values, counts.T)
        assert read(source, transpose=False).names == SAMPLES


@pytest.mark.parametrize(
    ("heading", "rows", "columns"),
    [
        ("gene", GENES, SAMPLES),
        ("Gene Symbol", GENES, SAMPLES),
        ("", [f"ENSG{row:011}.5" for row in range(40)], SAMPLES),
        ("", [f"{1007 + row}_s_at" for row in range(40)], SAMPLES),
        ("name", [f"k__Bacteria|g__{gene}" for gene in GENES], SAMPLES),
        ("", ["TP53", "Actb", "SLC2A1", *GENES[3:]], SAMPLES),
        ("", GENES, [f"GSM10{column:04}" for column in range(8)]),
        ("ticker", GENES, [f"2024-01-1{day}" for day in range(8)]),
    ],
)
@pytest.mark.parametrize("index_label", [None, False])
def test_rows_that_seem_to_be_variables_ask(heading, rows, columns, index_label, counts, read):
    counts = counts.set_axis(pd.Index(rows, name=heading)).set_axis(columns, axis=1)
    text = counts.to_csv(index_label=None if heading else index_label)
    with pytest.raises(InputError, match=r"--transpose.*--no-transpose"):
        read(text)
    assert (read(text, transpose=True).names, read(text, transpose=False).names) == (rows, columns)
    assert read(counts).names == columns


@pytest.mark.parametrize("heading", ["id", "ID", "sample_id", "name", ""])
def test_samples_in_rows_are_read_as_they_are(heading, counts, read):
    genes = [f"ENSG{row:011}" for row in range(40)]
    samples = counts.set_axis(genes).T.set_axis(
        pd.Index([f"GSM10{row:04}" for row in range(8)], name=heading)
    )
    assert read(samples.to_csv()).names == genes


def test_a_variable_called_protein_and_a_matrix_of_genes_are_not_transposed(noise, counts, read):
    grams = np.random.default_rng(0).permutation(200)
    for names in (["protein", *noise], [*noise, "protein"]):
        assert read(noise.assign(protein=grams)[names].to_csv(index=False)).names == names
    for heading in ("gene", "gene_id"):
        assert len(read(counts.T.corr().rename_axis(heading).to_csv()).names) == 40


@pytest.mark.parametrize("options", [{}, {"transpose": True}, {"samples": "s?"}])
def test_known_annotations_are_no_samples(options, counts, read, route):
    about = {
        "Chr": ["1"] * 39 + ["X"],
        "Start": range(0, 4000, 100),
        "Strand": "+",
        "Length": range(500, 540),
    }
    table = read(pd.DataFrame(about, GENES).join(counts).rename_axis("Geneid").to_csv(sep="\t"), **options)
    np.testing.assert_array_equal(table.values, counts.T)
    assert set(table.annotations) == set(about) and table.annotations["Length"][-1] == "539"


def test_a_total_and_a_second_header_row_leave_a_gene_table_as_it_is(counts, read):
    text = counts.assign(Length=900).rename_axis("gene_id").to_csv()
    np.testing.assert_array_equal(read(text + "Total" + ",5" * 9 + "\n").values, counts.T)
    table = read("About" + ",liver" * 4 + ",lung" * 4 + ",About\n" + text)
    assert (table.names, table.row_labels[-1].as_py(), list(table.annotations)) == (
        GENES,
        "lung s7",
        ["Length"],
    )


def test_genes_that_each_have_several_lines_are_not_transposed_unasked(counts, read):
    with pytest.raises(InputError, match="headed gene_id"):
        read(pd.concat([counts] * 3).rename_axis("gene_id").to_csv())


def test_identifiers_of_genes_further_right_ask(counts, read):
    text = counts.assign(gene_id=GENES).to_csv(index=False)
    with pytest.raises(InputError, match="its own gene_id: give --transpose"):
        read(text)
    assert read(text, transpose=True).names == GENES
    assert read(counts.assign(gene_id=["knocked", "spared"] * 20).to_csv()).names == SAMPLES


def test_samples_are_picked_before_transposing(counts, read):
    text = counts.assign(purity=0.5, flag=["1"] * 39 + ["?!"]).to_csv()
    assert read(text, samples="s0,s[5-7]").row_labels.to_pylist() == ["s0", "s5", "s6", "s7"]
    with pytest.raises(InputError, match=r"column flag.*--samples"):
        read(text, transpose=True)
    with pytest.raises(InputError, match="--samples 't1' matches no column"):
        read(text, samples="t1")
    with pytest.raises(InputError, match="--samples is for"):
        read(text, samples="s*", transpose=False)


def test_a_proteomics_table_gives_its_label_free_intensities(counts, read):
    kinds = {"Peptides ": 0, "Unheard of ": 1, "Intensity ": 3, "LFQ intensity ": 1000}
    table = pd.concat([(counts * scale).add_prefix(kind) for kind, scale in kinds.items()], axis=1)
    table = table.assign(id=range(40), evidence="1;2;3;4;5;6;7;8;9;10" * 9).rename_axis("Protein IDs")
    np.testing.assert_array_equal(read(table.to_csv(sep="\t")).values, 1000 * counts.T)
    np.testing.assert_array_equal(read(table.to_csv(sep="\t"), samples="Intensity *").values, 3 * counts.T)


GCT_FORMS = {
    "plain": lambda text: text,
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "padded": lambda text: "".join(
        line + "\t" * (9 - line.count("\t")) + "\r\n" for line in text.splitlines()
    ),
    "commas": lambda text: text.replace("\t", ","),
    "long descriptions": lambda text: text.replace("\tna\t", "\t" + "a gene, of sorts; " * 40 + "\t"),
}


@pytest.mark.parametrize("form", GCT_FORMS)
@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_gct(form, version, counts, read, route):
    header, *rows = (
        counts.assign(about="na")[["about", *SAMPLES]].rename_axis("id").to_csv(sep="\t").splitlines()
    )
    details = ["tissue\tna" + "\tliver\tlung" * 4, "dose\tna" + "\t1.10" * 8] * (version == "1.3")
    shape = "40\t8\t1\t2" if details else "40\t8"
    table = read(GCT_FORMS[form]("\n".join([f"#{version}", shape, header, *details, *rows, ""])))
    np.testing.assert_array_equal(table.values, counts.T)
    assert (table.names, list(table.annotations)) == (GENES, ["about"])
    if details:
        assert (
            list(split_groups(table, "tissue")) == ["liver", "lung"]
            and table.text["dose"][0].as_py() == "1.10"
        )


PANELS = {
    "by firm": lambda t: t,
    "by date": lambda t: t.sort_values("date")[["date", "RET", "PERMNO", "PRC"]],
    "unbalanced": lambda t: t.sample(frac=0.6, random_state=0),
    "compact dates": lambda t: t.assign(date=t["date"].str.replace("-", "").astype(int)),
    "tickers": lambda t: t.assign(PERMNO="T" + t["PERMNO"].astype(str)),
    "years": lambda t: t.assign(date=np.tile(range(1990, 2014), 6)).rename(columns={"date": "year"}),
    "a few lines": lambda t: t[(t["PERMNO"] < 10020) & (t.index % 24 < 6)],
    "many columns": lambda t: t.assign(**{f"x{j}": t["RET"] ** j for j in range(2, 30)}),
    "a repeated line": lambda t: pd.concat([t, t[:1]]),
}


@pytest.mark.parametrize("form", PANELS)
def test_one_value_on_each_line_stops_and_each_way_on_works(form, panel, read):
    lines = PANELS[form](panel)
    when = "year" if form == "years" else "date"
    for source in (lines.to_csv(index=False), lines.to_parquet(index=False)):
        with pytest.raises(InputError, match=f"--long {when},PERMNO,.*--group-by PERMNO.*--exclude PERMNO"):
            read(source)
        assert read(source, long=f"{when},PERMNO,RET").names == [*map(str, lines["PERMNO"].unique())]
        assert len(split_groups(read(source, group_by="PERMNO"), "PERMNO")) == lines["PERMNO"].nunique()
        for options in ({"exclude": "PERMNO"}, {"covariates": "PERMNO"}, {"columns": "RET,PRC"}):
            assert len(read(source, **options).values) == len(lines)
    assert len(read(lines).values) == len(lines)


def test_answers_on_lines_of_their_own_stop(panel, read):
    answers = pd.DataFrame({"subject": panel["PERMNO"], "item": np.tile(range(24), 6), "score": panel["RET"]})
    with pytest.raises(InputError, match="--long subject,item,"):
        read(answers.to_csv(index=False))


@pytest.mark.parametrize("seed", range(20))
def test_dates_that_merely_repeat_do_not_stop(seed, read):
    random = np.random.default_rng(seed)
    n = random.integers(10, 300)
    survey = pd.DataFrame(random.integers(0, [5, 5, 80, 400, 9000], (n, 5)), columns=list("abcde"))
    days = np.datetime64("2024-01-01") + np.sort(random.integers(0, n // 4, n))
    survey = survey.assign(id=range(n), site=random.choice(list("xyz"), n)).set_axis(
        pd.Index(days, name="date")
    )
    assert read(survey.to_csv()).names == list("abcde")


def test_parts_of_a_date_and_a_crossed_design_do_not_stop(noise, panel, read):
    monthly = noise.assign(year=1990 + noise.index // 12, month=1 + noise.index % 12)
    assert len(read(monthly.to_csv(index=False)).values) == 200
    crossed = pd.concat(
        [panel["date"], "dose" + panel["PERMNO"].astype(str), noise[:144], noise[:144] ** 2], axis=1
    )
    assert len(read(crossed.to_csv(index=False)).names) == 12


def test_equal_repeats_are_merged(panel, read, notes):
    panel.loc[5, "RET"] = np.nan
    table = read(pd.concat([panel, panel[4:6]]).to_csv(index=False), long="date,PERMNO,RET")
    np.testing.assert_array_equal(table.values, panel.pivot(index="date", columns="PERMNO", values="RET"))
    assert notes(table)["repeated_lines"].items == ("row 5", "row 6")


def test_a_total_below_a_long_table_is_left_out(panel, read):
    text = panel.to_csv(index=False, columns=["date", "PERMNO", "RET"]) + "Total,,3.5\n"
    assert read(text, long="date,PERMNO,RET").values.shape == (24, 6)


def test_a_long_table_carries_its_covariates(panel, prepared):
    wide = panel.pivot(index="date", columns="PERMNO", values="RET")
    drivers = pd.DataFrame({"market": np.sin(np.arange(24)), "regime": ["calm", "wild"] * 12}, wide.index)
    text = panel.join(drivers, on="date").to_csv(index=False)
    table = prepared(text, long="date,PERMNO,RET", covariates="market,regime")
    np.testing.assert_allclose(table.values, prepared(wide.join(drivers), covariates="market,regime").values)
    with pytest.raises(InputError, match="PRC must be the same on all lines of a date"):
        prepared(text, long="date,PERMNO,RET", covariates="PRC")


KEYS = [["1.1", "1.10"], ["000011", "11"], ["1e3", "1000"], [str(10**17 + 1), str(10**17 + 2)]]


@pytest.mark.parametrize("keys", [*KEYS, [2**62 + 1, 2**62 + 2], np.array([1.1, 2.2], "float32")])
def test_keys_stay_as_written(keys, noise, read, route):
    lines = noise.assign(day=noise.index // 2, key=pd.Series(keys).iloc[[0, 1] * 100].to_numpy())
    for source in (lines.to_csv(index=False), lines.to_parquet(), lines):
        assert list(split_groups(read(source, group_by="key"), "key")) == list(map(str, keys))
        assert read(source, long="day,key,a").names == list(map(str, keys))


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize("form", ["1.{}", "{:06}", "1000000000000000{:03}"])
def test_labels_stay_as_written(form, position, noise, read, route):
    labels = [form.format(row) for row in range(199, -1, -1)]
    noise.insert(position, "sample_id", labels)
    table = read(noise.to_csv(index=False))
    assert (table.row_labels.to_pylist(), table.names) == (labels, list("abcdef"))


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_survey_export(rows, read, notes, workbook):
    random = np.random.default_rng(0)
    about = {
        "StartDate": pd.date_range("2024-01-02", periods=30, freq="h").astype(str),
        "Status": 0,
        "Progress": random.integers(50, 100, 30),
        "Duration (in seconds)": random.integers(60, 900, 30),
        "ResponseId": [f"R_{row}" for row in range(30)],
        "LocationLatitude": random.normal(50, 1, 30),
    }
    answers = pd.DataFrame(random.integers(1, 6, (30, 3)), columns=["Q1", "Q2_1", "Q2_2"])
    export = pd.DataFrame(about).join(answers)
    questions = [f"How much, on the whole,\ndo you like {code}?" for code in export]
    header = [list(export), questions, [f'{{"ImportId":"{code}"}}' for code in export]][:rows]
    cells = [*header, *export.to_numpy().tolist()]
    for source in (pd.DataFrame(cells).to_csv(index=False, header=False), workbook(cells)):
        table = read(source)
        assert table.names == list(answers) and "Progress" in notes(table)["survey_metadata"].items
        np.testing.assert_array_equal(table.values, answers)
        assert read(source, columns="Q*,Progress").names == ["Progress", *answers]
        assert read(source, exclude="Duration*").names == ["Duration (in seconds)", *answers]


def test_plain_words_are_metadata_only_in_a_survey(noise, read):
    names = ["Status", "Progress", "Finished", "Length", "Start", "duration"]
    assert read(noise.set_axis(names, axis=1).to_csv(index=False)).names == names
