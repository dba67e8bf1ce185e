"""The public data sets, each with no more options than it needs."""

import numpy as np
import pytest

import ipod_cli
from ipod_cli.data.side_files import read_groups
from ipod_cli.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")

INDUSTRIES = "raw/49_Industry_Portfolios.CSV"
FRED = "raw/fred_md_current.csv"
YAHOO = "raw/yfinance_multi_stock_data.csv"
LEUKAEMIA = "raw/all_aml_train.gct"
OTUS = "raw/ravel_otutable.txt"

# The shape, the first name, the first row's label, and the first row's first two values.
FILES = {
    "bfi.csv": ((2800, 25), "A1", 1, [2, 4]),
    "eyedata.csv": ((120, 200), "1377", 1, [3.67613, 3.60508]),
    "fmri_timeseries.csv": ((250, 31), "WM", 1, [10125.9, 10112.8]),
    "isoprenoid.csv": ((118, 39), "AACT1", 1, [-0.190332, 0.578249]),
    "khan.csv": ((88, 2308), "21652", 1, [1.16393, -2.68678]),
    "riboflavin.csv": ((71, 4088), "AADK_at", 1, [8.4924, 8.11145]),
    "sachs.csv": ((7466, 11), "praf", 1, [26.4, 13.2]),
    "stock_prices.csv": ((1258, 452), "MMM", 1, [126.75, 30.51]),
    "webkb_counts.csv": ((1396, 1000), "comput", "student", [0, 0]),
    INDUSTRIES: ((1074, 49), "Agric", "192607", [2.37, 0.12]),
    "raw/F-F_Research_Data_Factors.CSV": ((1080, 4), "Mkt-RF", "192607", [2.96, -2.3]),
    LEUKAEMIA: ((38, 5857), "AFFX-BioB-3_at", "ALL_19769_B-cell", [20, 88]),
    FRED: ((785, 126), "RPI", "3/1/1959", np.log([2610.396 / 2593.596, 2452.7 / 2434.8])),
    OTUS: ((394, 1093), "463361", "SRR062736", [1388, 0]),
    "raw/swiss_write_table.txt": ((47, 6), "Fertility", "Courtelary", [80.2, 17]),
    YAHOO: ((753, 30), "MSTR Open", "2021-01-04 00:00:00+00:00", [41.632999420166016, 44.43899917602539]),
}
OPTIONS = {
    "stock_prices.csv": {"transform": "log-return"},
    YAHOO: {"columns": "*Adj Close", "transform": "log-return"},
}


@pytest.mark.parametrize("file", FILES)
def test_it_is_read_right(file, real_data, read):
    shape, name, label, values = FILES[file]
    table = read(real_data / file)
    assert (table.values.shape, table.names[0], table.row_labels[0].as_py()) == (shape, name, label)
    np.testing.assert_allclose(table.values[0, :2], values, rtol=1e-9)


@pytest.mark.parametrize("estimate", [ipod_cli.ipod, ipod_cli.tilt])
@pytest.mark.parametrize("file", FILES)
def test_it_gives_a_positive_definite_result(file, estimate, real_data):
    options = OPTIONS.get(file, {"top": 60} if file == "webkb_counts.csv" else {})  # Sparse counts are slow.
    assert estimate(real_data / file, **options).precision.is_positive_definite()


def test_missing_codes_are_never_returns(real_data, read):
    first, annual = read(real_data / INDUSTRIES), read(real_data / INDUSTRIES, table=3)
    assert first.names[1:3] == ["Food", "Soda"]
    assert np.isnan(first.values[0, 2]) and np.nanmin(first.values) > -99
    assert annual.values.shape == (89, 49)


@pytest.mark.parametrize("file", OPTIONS)
def test_prices_stop(file, real_data, prepared):
    with pytest.raises(InputError, match="--transform log-return"):
        prepared(real_data / file)


def test_adjusted_closes(real_data, prepared):
    returns = prepared(real_data / YAHOO, **OPTIONS[YAHOO])
    assert (returns.observations.values.shape, returns.names[-1]) == ((752, 5), "SPY Adj Close")


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("bfi.csv", "filled_gaps"),
        ("sachs.csv", "skewed"),
        (LEUKAEMIA, "skewed"),
        (OTUS, "rare_columns"),
        ("stock_prices.csv", "huge_values"),
    ],
)
def test_warnings(file, kind, real_data, prepared, notes):
    assert notes(prepared(real_data / file, **OPTIONS.get(file, {})))[kind].warning


def test_descriptions_follow_their_genes(real_data, prepared):
    genes = prepared(real_data / LEUKAEMIA)
    assert genes.annotations["Description"][0] == "AFFX-BioB-3_at (endogenous control)"
    assert len(genes.annotations["Description"]) == len(genes.names) < 5857


def test_diagnoses_are_regressed_out(real_data, prepared, read):
    adjusted = prepared(real_data / "khan.csv", covariates=real_data / "khan_classes.csv").observations
    ewing = np.array(read(real_data / "khan_classes.csv").text["diagnosis"]) == "EWS"
    assert adjusted.design.rank == 5
    np.testing.assert_allclose(adjusted.values[ewing].mean(axis=0), adjusted.values.mean(axis=0), atol=1e-9)


def test_sectors(real_data, read):
    sectors = read_groups(real_data / "stock_sectors.csv", read(real_data / "stock_prices.csv").names)
    assert (len(sectors), sectors["ABT"]) == (452, "Health Care")


def test_shuffled_counts_have_almost_no_edges(real_data, read):
    shuffled = np.random.default_rng(0).permuted(read(real_data / OTUS).values, axis=0)
    result = ipod_cli.ipod(shuffled)
    assert len(result.edges) < len(result.names) / 20
