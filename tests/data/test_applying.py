"""A learnt preparation, on its own rows, on others, and after storage."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ipod_cli.data.preparation.applying import Preparation
from ipod_cli.errors import InputError
from ipod_cli.options.data import TRANSFORMS

BATCHES = list("xyzz") * 50


def stored(preparation):
    file = io.BytesIO()
    np.savez(file, **preparation.to_arrays())
    file.seek(0)
    return Preparation.from_arrays(np.load(file, allow_pickle=False))


@pytest.mark.parametrize("options", [{}, {"top": 3, "last": 150}, {"covariates": "f,type,run", "top": 4}])
@pytest.mark.parametrize("transform", [*TRANSFORMS, "winsorize,log-return,rank"])
def test_its_own_rows_give_the_matrix_of_the_fit(transform, options, noise, prepared, read):
    data = np.exp(noise).assign(type=BATCHES)
    if "covariates" in options:
        data["run"] = np.arange(200) % 5
    data.iloc[[60, 170], 1] = np.nan
    fitted = prepared(data, transform=transform, **options)
    expected = fitted.values
    for preparation in (fitted.preparation, stored(fitted.preparation)):
        applied = preparation.apply(read(data.iloc[:, ::-1].assign(other=1.0))).at(fitted.rows.positions)
        assert applied.names == fitted.names
        np.testing.assert_array_equal(applied.values, expected)
        np.testing.assert_allclose(preparation.means, np.nanmean(expected, axis=0), atol=1e-12)


def test_new_values_are_clipped_and_ranked_by_the_old_ones(noise, prepared, read):
    new = read(pd.DataFrame(np.repeat([[1e3], [0], [np.nan]], 6, axis=1), columns=noise.columns))
    limits = noise.median() + 6 * stats.median_abs_deviation(noise, scale="normal")
    clipped = prepared(noise, transform="winsorize").preparation.apply(new).values
    np.testing.assert_allclose(clipped, [limits, np.zeros(6), np.full(6, np.nan)], rtol=1e-5)
    ranks = np.array([np.full(6, 200.5), (noise < 0).sum() + 0.5, np.full(6, np.nan)])
    scores = stats.norm.ppf(ranks / 201) / stats.norm.ppf(np.arange(1, 201) / 201).std()
    ranked = prepared(noise, transform="rank").preparation.apply(new).values
    np.testing.assert_allclose(ranked, np.array(noise.mean()) + np.array(noise.std(ddof=0)) * scores)


def test_new_rows_lose_the_effects_that_were_learnt(noise, prepared, read):
    effects = {"x": 0, "y": 30, "z": 90}
    data = (0.01 * noise[["a", "b"]]).add(5 * noise["f"] + pd.Series(BATCHES).map(effects), axis=0)
    preparation = prepared(data.assign(f=noise["f"], batch=BATCHES), covariates="f,batch").preparation
    new = pd.DataFrame({"f": [1.0, 2, 3], "a": [35.0, 50, 0], "b": 0.0, "batch": ["y", "new", None]})
    residuals = preparation.apply(read(new)).values - preparation.means
    np.testing.assert_allclose(residuals[:, 0], [0, 0, np.nan], atol=0.01)


def test_the_covariates_share_and_the_rest_add_up_to_the_total(noise, prepared):
    data = noise[list("abc")].add(noise["f"], axis=0)
    fitted = prepared(data.assign(f=noise["f"], batch=BATCHES), covariates="f,batch")
    loadings = fitted.observations.covariates.loadings
    np.testing.assert_allclose(np.cov(fitted.values.T, ddof=0) + loadings @ loadings.T, data.cov(ddof=0))


def test_only_the_columns_that_matter_are_needed(noise, prepared, read):
    data = np.exp(noise * [1, 1, 1, 1, 0.1, 0.1])
    assert prepared(data, transform="log", top=4).preparation.apply(read(data[list("abcd")])).names == list(
        "abcd"
    )
    with pytest.raises(InputError, match="no numeric column named e, f"):
        prepared(data, transform="clr", top=4).preparation.apply(read(data[list("abcd")]))
