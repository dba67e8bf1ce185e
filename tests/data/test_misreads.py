"""Ordinary files that are easy to misread or to refuse, each with its right value."""

import bz2
import json
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

import ipod_cli
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.poisson(rng.lognormal(2, 1.2, (150, 16)))).add_prefix("t")


@pytest.mark.parametrize("name", ["Aβ42", "IL-1β", "µ", "é", "가힣", "Größe"])
def test_valid_utf8_is_utf8_however_short(name, read):
    assert read(f"{name},b\n−1,2\n").select([name]).values.item() == -1


@pytest.mark.parametrize("codec", [lzma, bz2])
def test_every_stream_is_read_or_the_file_is_refused(codec, noise, read):
    noise = pd.concat([noise * scale for scale in range(1, 12)])
    text = noise.to_csv(index=False).encode()
    first, second = (codec.compress(part) for part in (text[:9000], text[9000:]))
    np.testing.assert_array_equal(read(first + bytes(8) + second + bytes(4)).values, noise)
    for damaged in first + b"x" + second[1:], first + second[:-20]:
        with pytest.raises(InputError, match="damaged"):
            read(damaged)


def test_parquet_parts_share_one_schema(noise, tmp_path, read):
    expected = noise.assign(b=noise["b"].round())
    expected.loc[:99, ["a", "c"]] = np.nan
    first = expected[:100].drop(columns="a").assign(c=None).astype({"b": int})
    for key, name, part in (
        ("2023", "0.PARQUET", first),
        ("__HIVE_DEFAULT_PARTITION__", "1.parq", expected[100:]),
    ):
        (folder := tmp_path / f"year={key}").mkdir()
        part.assign(year=2023).to_parquet(folder / name, index=False)
    found = read(tmp_path)
    np.testing.assert_array_equal(found.select([*noise]).values, expected)
    assert found.text["year"].to_pylist() == ["2023"] * 100 + [None] * 100


@pytest.mark.parametrize("subfolder", ["", "result"])
def test_a_result_among_the_parts_is_not_data(subfolder, noise, tmp_path, read):
    noise.to_parquet(tmp_path / "part.parquet")
    ipod_cli.ipod(tmp_path).save(tmp_path / subfolder, format="parquet")
    np.testing.assert_array_equal(read(tmp_path).values, noise)


@pytest.mark.parametrize("as_shares", [False, True])
def test_measurements_beside_counts_are_no_part_of_the_composition(as_shares, counts, noise, prepared):
    parts = counts.div(counts.sum(axis=1), axis=0) if as_shares else counts
    table = parts.assign(pH=7 + noise["a"] / 5, temperature=5 * noise["b"])
    found = prepared(table, transform="clr").values
    np.testing.assert_allclose(found[:, :-2], prepared(parts, transform="clr").values, atol=1e-12)
    np.testing.assert_array_equal(found[:, -2:], table.iloc[:, -2:])
    result = ipod_cli.ipod(table, transform="clr", k=0, pairs="pH")
    assert result.kinds == ["counts"] * 16 + ["continuous"] * 2
    assert result.pairs["q_value"].min() > 0.05


def test_tallies_of_unassigned_reads_are_not_genes(counts, read, prepared):
    text = counts.assign(__no_feature=counts.sum(axis=1), N_unmapped=counts["t0"]).add_prefix("s", 0).T
    text = text.rename_axis("gene_id").to_csv(sep="\t")
    assert read(text).names == prepared(text, exclude="__*").names == [*counts]


def test_detection_limits_below_the_samples_are_not_samples(noise, read):
    text = (
        noise.add_prefix("S", 0).to_csv() + ",,,,,,\nLOD,1,1,1,1,1,1\nMissing Data freq.,0%,0%,0%,0%,0%,0%\n"
    )
    np.testing.assert_array_equal(read(text).values, noise)


@pytest.mark.parametrize("spelling", ["{}", "X{}", "{0} [YR{0}]", "{}Q1"])
def test_years_across_the_top_ask_for_the_orientation(spelling, noise, read):
    table = (
        noise[:40].add_prefix("land", 0).set_axis([spelling.format(2000 + year) for year in range(6)], axis=1)
    )
    with pytest.raises(InputError, match="give --transpose"):
        read(table.rename_axis("Country Name").to_csv())


@pytest.mark.parametrize("spoil", [lambda total: total.round(1), lambda total: total + (total.index == 7)])
def test_a_total_that_is_nearly_exact_is_named(spoil, noise, prepared, notes):
    table = noise.assign(total=spoil(noise[["a", "b", "c", "d"]].sum(axis=1)))
    assert notes(prepared(table))["dependent_columns"].items == ("(a, b, c, d, total)",)


@pytest.mark.parametrize(("levels", "code"), [(4, -77), (2, 88), (3, -8)])
def test_a_code_beside_few_levels_stops_the_run(levels, code, prepared):
    items = pd.DataFrame(np.random.default_rng(0).integers(levels, size=(300, 8))).add_prefix("q")
    items.iloc[:12] = code
    with pytest.raises(InputError, match=f"--na-value={code}"):
        prepared(items)


def test_top_chooses_among_the_columns_that_will_stay(noise, prepared):
    noise[["a", "b"]] = (9 * noise[["a", "b"]]).mask(noise.index.to_series() % 3 > 0)
    assert len(prepared(noise, top=3).names) == 3


@pytest.mark.parametrize("level", ["01", "TRUE", "NA", "1.10"])
@pytest.mark.parametrize("is_beside", [False, True])
def test_a_short_file_keeps_the_level_that_was_learnt(level, is_beside, noise, write):
    table = noise.add_prefix("s", 0).assign(site=np.resize([level, "west", "1.1", "east"], 200))
    result = ipod_cli.ipod(write(table.to_csv()), covariates="site")
    options = {"covariates": write(table[["site"]][:1].to_csv(), "sites.csv")} if is_beside else {}
    short = write(table[:1].drop(columns=["site"] * is_beside).to_csv(), "new.csv")
    assert result.score(short, **options)["p_value"].item() == pytest.approx(
        result.score(table)["p_value"].iloc[0]
    )


@pytest.mark.parametrize("options", [{}, {"categorical": "batch"}])
def test_batches_that_mix_numbers_and_words_are_categories(options, noise, prepared):
    text = noise.assign(batch=np.resize(["1", "2", "3b", "4"], 200)).to_csv(index=False)
    assert prepared(text, covariates="batch", **options).preparation.regression.coding.levels == [
        ["1", "2", "3b", "4"]
    ]


def test_another_runs_model_or_a_summary_without_options_is_damage(noise, tmp_path):
    for name, scale in ("one", 1), ("other", 100):
        ipod_cli.ipod(scale * noise).save(tmp_path / name)
    shutil.copy(tmp_path / "other" / "model.npz", tmp_path / "one")
    summary = tmp_path / "other" / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"options": None}))
    for name, message in ("one", "belongs to another run"), ("other", "no options"):
        with pytest.raises(InputError, match=message):
            ipod_cli.load(tmp_path / name)


def test_later_rows_do_not_blank_a_held_out_price(noise, read):
    prices = 100 * np.exp(noise.cumsum() / 100)
    prices.iloc[150:153, 0] = prices.iloc[149, 0]
    frozen = prices.copy()
    frozen.iloc[153:170, 0] = prices.iloc[149, 0]
    preparation = prepare(read(prices[:100]), InputOptions(transform="return")).preparation
    first, second = (preparation.apply(read(each), causal=True).values for each in (prices, frozen))
    np.testing.assert_array_equal(first[:152], second[:152])
    assert np.isnan(second[155:169, 0]).all()


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (["Strongly disagree", "Disagree", "Neutral", "agree", "STRONGLY AGREE"], {}),
        (["Never", "Rarely", "Sometimes", "Often", "Always"], {}),
        (["awful", "poor", "fair", "good", "superb"], {"levels": "awful,poor,fair,good,superb"}),
    ],
)
def test_worded_answers_are_ordered(words, options, read):
    codes = np.random.default_rng(0).integers(7, size=(100, 4))
    text = (
        pd.DataFrame(np.array([*words, "Prefer not to say", "N/A"])[codes])
        .add_prefix("q")
        .to_csv(index=False)
    )
    np.testing.assert_array_equal(read(text, **options).values, np.where(codes < 5, codes + 1, np.nan))
    if options:
        with pytest.raises(InputError, match="give --levels"):
            read(text)


def test_a_geo_series_matrix_gives_its_table_and_its_samples_traits(noise, read, prepared):
    table = noise[:30].add_prefix("GSM1000", 0).T.rename_axis("ID_REF")
    traits = [
        ("Sample_channel_count", ["1"] * 30),
        ("Sample_characteristics_ch1", ["group: a", "group: b"] * 15),
    ]
    traits.append(("Sample_characteristics_ch1", [f"age: {20 + 1.5 * row}" for row in range(30)]))
    text = '!Series_title\t"A, b"\n\n' + "".join(
        "\t".join([f"!{name}", *cells]) + "\n" for name, cells in traits
    )
    text += "!series_matrix_table_begin\n" + table.to_csv(sep="\t")
    np.testing.assert_array_equal(read(text + "!series_matrix_table_end\n").values, noise[:30])
    coding = prepared(
        text + "!series_matrix_table_end\n", covariates="age,group"
    ).preparation.regression.coding
    assert (coding.numeric, coding.categorical) == (["age"], ["group"])
    with pytest.raises(InputError, match="cut off"):
        read(text)


def test_brackets_have_no_say_in_the_decimal_mark(read):
    lines = [
        f'{9000 - 7 * row**2},"$0 - $24,999",{7.5 if row == 3 else row % 5},{row % 3}' for row in range(30)
    ]
    found = read("\n".join(["RespondentID,Income,Hours,Item", *lines]))
    assert (found.names, found.row_label_name, found.values[3, 0]) == (["Hours", "Item"], "RespondentID", 7.5)


def test_headers_in_another_case_are_matched_where_that_leaves_no_doubt(noise):
    result = ipod_cli.ipod(noise.rename(columns={"b": "A"}))
    new = noise.rename(columns={"b": "A"})[:5]
    pd.testing.assert_frame_equal(result.score(new.rename(columns={"c": "C", "d": "D"})), result.score(new))
    pd.testing.assert_frame_equal(result.score(new.drop(columns="a")), result.score(new.assign(a=np.nan)))


def test_messages_lead_somewhere(noise, prepared):
    smooth, prices = gaussian_filter1d(noise, 8, axis=0) + 100, 100 + noise.cumsum()
    for run, message in (
        (lambda: prepared(smooth), "filtered signal: give --transform none"),
        (lambda: ipod_cli.diff(noise.corr(), noise[:50].corr()), "needs the observations"),
        (lambda: prepared(noise.corr() - np.eye(6), covariance=200), "diagonal is zero"),
        (lambda: prepared(prices.assign(f=noise["f"]), transform="return"), "returns already: --exclude"),
        (lambda: prepared(prices, columns="a", transform="return"), "never joined"),
        (lambda: ipod_cli.IpodCovariance(k=2.0).fit(noise), "whole number"),
    ):
        with pytest.raises(InputError, match=message):
            run()


def test_logged_values_and_short_scales_get_no_advice_to_take_logarithms(counts, prepared, notes):
    for table in np.log1p(counts // 20), (counts // 25).clip(upper=2):
        assert table.skew().median() > 1 and "skewed" not in notes(prepared(table))
