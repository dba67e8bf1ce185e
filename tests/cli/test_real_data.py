"""What the default finds in public data, through the commands."""

import json

import numpy as np
import pandas as pd

import ipod_cli


def web_terms(real_data):
    """Writes the counts of the 200 most frequent terms."""
    counts = pd.read_csv(real_data / "webkb_counts.csv", index_col=0, keep_default_na=False)
    counts[counts.select_dtypes("number").sum().nlargest(200).index].to_csv("terms.csv")


def test_two_factors_explain_18_percent_of_the_web_pages(run, real_data):
    web_terms(real_data)
    answer = json.loads(run("estimate-k terms.csv --transform log-entropy --no-standardize --json").stdout)
    assert round(answer["explained"][1], 3) == 0.181


def test_the_web_pages_set_research_against_teaching(run, real_data):
    web_terms(real_data)
    run("ipod terms.csv --transform log-entropy -o out")
    result = ipod_cli.load("out")
    assert 2 <= result.k <= 5  # The paper has 2, and weaker topics follow.
    loadings = result.variables.filter(like="loading_")
    teaching = loadings[loadings.loc["homework"].abs().idxmax()]
    signs = np.sign(teaching)
    assert signs["research"] == signs["interest"] == -signs["homework"] == -signs["assign"]
    strongest = {frozenset(pair) for pair in result.edges[["source", "target"]][:20].to_numpy()}
    assert {frozenset({"artifici", "intellig"}), frozenset({"offic", "hour"})} <= strongest


def test_links_between_stocks_stay_within_sectors(run, real_data):
    run("ipod", real_data / "stock_prices.csv", "--transform log-return,rank -o out")
    edges = pd.read_csv("out/edges.csv", keep_default_na=False)
    sector = pd.read_csv(real_data / "stock_sectors.csv", index_col=0, keep_default_na=False)["sector"]
    assert len(edges) > 200
    assert (edges["source"].map(sector) == edges["target"].map(sector)).mean() >= 0.8


def test_riboflavin_is_positive_definite(run, real_data):
    summary = json.loads(run("ipod", real_data / "riboflavin.csv", "--print summary").stdout)
    assert (summary["n"], summary["p"], summary["positive_definite"]) == (71, 4088, True)
