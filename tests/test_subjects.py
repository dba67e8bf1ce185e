"""Rows that belong to subjects: how they are recognised, and what their tests are worth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import ttest_ind, ttest_rel

import ipod_cli
from benchmarks import people
from benchmarks.panels import halved
from ipod_cli import InputError
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.estimators.differences.subjects import Subjects
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.options.data import InputOptions

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")

ITEMS = [*"abcd"]
COVARIANCE = people.population("chain", 8, 0)


def diary(subject="ID", day="day", beep="beep", count=12):
    """Ids are uneven, and people differ in their means and in their numbers of days."""
    rng = np.random.default_rng(0)
    keys = [(100 + 3 * s, d, b) for s in range(count) for d in range(1, 4 + s % 5) for b in range(1, 5)]
    frame = pd.DataFrame(keys, columns=[subject, day, beep])
    frame[ITEMS] = (
        rng.standard_normal((len(keys), 4)) + rng.normal(0, 2, (count, 4))[(frame[subject] - 100) // 3]
    )
    return frame


@pytest.fixture
def prepared(tmp_path):
    def prepared(frame, **options):
        frame.to_csv(tmp_path / "data.csv", index=False)
        reading = InputOptions(**options)
        return prepare(read_table(tmp_path / "data.csv", reading), reading)

    return prepared


@pytest.mark.parametrize(
    "headings", [("ID", "day", "beep"), ("subjno", "dayno", "beepno"), ("wer", "tag", "ton")]
)
def test_a_diary_is_recognised_whatever_its_headings(prepared, headings):
    frame = diary(*headings)
    for table in prepared(frame), prepare(read_table(frame)):
        assert (table.names, table.rows.subject, table.rows.times) == (ITEMS, headings[0], headings[1:])
        assert_allclose(
            table.values - table.values.mean(axis=0),
            frame[ITEMS] - frame.groupby(headings[0])[ITEMS].transform("mean"),
        )
        assert (table.observations.panel.follows == (frame[headings[2]] > 1)).all()


@pytest.mark.parametrize("as_text", [False, True])
def test_a_repeated_id_under_an_unknown_heading_stops_the_run(prepared, as_text):
    frame = diary("who").drop(columns=["day", "beep"])
    frame["who"] = "w" + frame["who"].astype(str) if as_text else frame["who"]
    with pytest.raises(InputError, match=r"--subject who .* --subject none"):
        prepared(frame)
    assert prepared(frame, subject="who").observations.design.rank == 12
    assert prepared(frame, subject="none").observations.panel is None
    assert prepared(frame, covariates="who").rows.subject == "who"


@pytest.mark.parametrize("shuffled", [False, True])
def test_an_id_never_gets_a_slope_but_an_age_does(prepared, shuffled):
    frame = diary("nr", count=30)[[*ITEMS, "nr"]]
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    with pytest.raises(InputError, match=r"--subject nr .* --numeric nr"):
        prepared(frame, covariates="nr")
    frame["nr"] = np.random.default_rng(0).integers(18, 70, len(frame))
    frame["a"] += frame["nr"] / 10
    assert prepared(frame, covariates="nr").observations.design.rank == 2


def test_the_levels_of_an_index_serve_as_subject_and_time():
    rows = prepare(read_table(diary().set_index(["ID", "day", "beep"]))).rows
    assert (rows.subject, rows.times) == ("ID", ("day", "beep"))


def test_a_rated_trait_or_a_class_is_no_subject(prepared):
    rng = np.random.default_rng(0)
    ratings = pd.DataFrame(rng.integers(1, 8, (200, 4)), columns=["calm", "patient", "day", "kind"])
    assert prepared(ratings).names == [*ratings]
    ratings.insert(0, "cell type", [f"t{row // 20}" for row in range(200)])
    assert prepared(ratings).rows.subject is None


def test_unanswered_prompts_go_before_any_column_is_judged(prepared):
    frame = diary().assign(trait=lambda frame: frame["ID"] % 7)
    skipped = np.random.default_rng(0).random(len(frame)) < 0.6
    frame.loc[skipped, ITEMS] = np.nan
    table = prepared(frame)
    assert table.names == ITEMS and (table.rows.positions == np.flatnonzero(~skipped)).all()
    follows = (frame["beep"] > 1) & ~np.roll(skipped, 1)
    assert (table.observations.panel.follows == follows[~skipped]).all()


def test_the_order_of_a_file_with_times_does_not_matter():
    frame = diary()
    shuffled = frame.sample(frac=1, random_state=0).sort_values("ID", kind="stable")
    first, other = (ipod_cli.ipod(each, time="day,beep", k=1) for each in (frame, shuffled))
    assert_allclose(other.to_dense(), first.to_dense(), atol=1e-9)
    assert_allclose(other.scores, first.scores[shuffled.index], atol=1e-9)


def test_differences_stay_within_subjects_in_wide_and_long_files(prepared):
    frame = diary()
    expected = frame.groupby("ID")[ITEMS].diff().dropna()
    expected -= expected.groupby(frame["ID"]).transform("mean")
    long = frame.melt(["ID", "day", "beep"])
    for table in (
        prepared(frame, transform="diff"),
        prepared(long, transform="diff", long="beep,variable,value", subject="ID", time="day,beep"),
    ):
        assert_allclose(table.values - table.values.mean(axis=0), expected, atol=1e-12)


def test_between_is_the_network_of_the_means():
    frame = people.people(COVARIANCE, 40, 10, np.random.default_rng(0))
    means = frame.groupby("person", sort=False).mean()
    between, direct = ipod_cli.ipod(frame, between=True), ipod_cli.ipod(means)
    assert_allclose(between.to_dense(), direct.to_dense(), atol=1e-9)
    assert_frame_equal(between.score(frame), direct.score(means), rtol=1e-4)
    with pytest.raises(InputError, match="--subject"):
        ipod_cli.ipod(means.to_numpy(), between=True)


def test_few_subjects_are_said_to_describe_only_themselves():
    result = ipod_cli.ipod(people.people(COVARIANCE, 3, 50, np.random.default_rng(0)))
    assert any("these subjects alone" in warning for warning in result.summary["warnings"])


def test_intervals_cover_the_population_though_people_differ():
    def coverage(seed, subject):
        frame = people.people(COVARIANCE, 15, 200, np.random.default_rng(seed))
        tests = ipod_cli.ipod(frame, subject=subject, covariates="person", pairs="*", k=0, jobs=1).pair_tests
        true = people.partial_correlations(np.linalg.inv(COVARIANCE))[tests.source, tests.target]
        return np.mean((tests.lower <= true) & (true <= tests.upper))

    by_subjects, by_rows = (
        np.mean([coverage(seed, subject) for seed in range(6)]) for subject in ("person", "none")
    )
    assert 0.9 < by_subjects < 0.995 and by_rows < 0.75


def test_subjects_from_another_scanner_count_like_the_rest():
    frame = people.people(COVARIANCE, 15, 80, np.random.default_rng(0))
    mixed, is_other = frame.copy(), frame["person"].isin(["p1", "p4", "p5", "p9"])
    mixed.loc[is_other, range(8)] *= 1000
    clean, result = (ipod_cli.ipod(each, k=0, pairs="*") for each in (frame, mixed))
    assert_allclose(result.scale, clean.scale, rtol=0.1)
    assert_allclose(result.pair_tests.estimate, clean.pair_tests.estimate, atol=0.1)
    assert np.mean(result.score(mixed[is_other])["p_value"] < 0.05) < 0.15


def test_new_people_are_scored_about_their_own_means():
    frame = people.people(COVARIANCE, 60, 40, np.random.default_rng(0), alike=1000)
    is_known = frame["person"].isin(frame["person"].unique()[:30])
    scores = ipod_cli.ipod(frame[is_known]).score(frame[~is_known])
    assert 0.025 < np.mean(scores["p_value"] < 0.05) < 0.08


@given(st.integers(5, 12), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_subjects_of_one_size_get_students_tests(count, rows, paired, seed):
    ids = np.arange(count).repeat(rows)
    subjects = Subjects.of([Panel(ids, ids), Panel(ids + 100 * (not paired), ids)])
    influences = np.random.default_rng(seed).standard_normal((3, 2 * count * rows))
    means = influences.reshape(3, 2, count, rows).mean(axis=3).transpose(1, 2, 0)
    assert_allclose(subjects.p_values(influences), (ttest_rel if paired else ttest_ind)(*means).pvalue)


def test_diff_does_not_take_people_for_groups():
    def p_value(seed, subject):
        rng = np.random.default_rng(seed)
        frame = halved(people.people(COVARIANCE, 20, 200, rng), "person", rng)
        return ipod_cli.diff(
            frame, group_by="half", subject=subject, covariates="person", k=0, jobs=1
        ).p_value

    assert sum(p_value(seed, None) < 0.05 for seed in range(8)) <= 2
    assert sum(p_value(seed, "none") < 0.05 for seed in range(3)) == 3


def test_pairing_finds_a_change_that_the_peoples_differences_would_hide():
    frame = people.people(COVARIANCE, 20, 600, np.random.default_rng(0), alike=5)
    is_later = frame.groupby("person").cumcount() > frame.groupby("person")[0].transform("size") / 2
    frame[0] += 0.2 * frame[1] * is_later
    before, after = frame[~is_later], frame[is_later]
    paired = ipod_cli.diff(before, after, k=0)
    apart = ipod_cli.diff(before, after.assign(person="other " + after["person"]), k=0)
    assert paired.summary["details"]["paired_subjects"] == 20
    assert (paired.tests.source[0], paired.tests.target[0]) == (
        0,
        1,
    ) and paired.p_value < 0.01 < apart.p_value


@pytest.mark.parametrize("p", [25, 60])
def test_filtered_series_count_for_their_dimensions(p):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(people.band_passed(156, 35, rng))[0]
    results = [
        ipod_cli.ipod(basis @ rng.standard_normal((35, p)), fdr=0.05, transform="none", jobs=1)
        for _ in range(5)
    ]
    assert sum(len(result.edges) > 0 for result in results) <= 1
    assert 24 <= np.mean([result.details["effective_rows"] for result in results]) <= 40


def test_halves_of_a_real_diary_are_alike(real_data):
    frame = pd.read_csv(real_data / "diary_bringmann.csv.gz")
    results = [
        ipod_cli.diff(halved(frame, "subj_id", np.random.default_rng(seed)), group_by="half")
        for seed in range(3)
    ]
    assert len(results[0].names) == 6 and sum(result.p_value < 0.05 for result in results) <= 1
