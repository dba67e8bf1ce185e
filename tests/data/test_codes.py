"""Undeclared codes for a gap stop the run, and values that only resemble them do not."""

import numpy as np
import pandas as pd
import pytest

from ipod_cli.errors import InputError


@pytest.fixture
def answers():
    return pd.DataFrame(
        np.random.default_rng(0).integers(1, 6, (200, 6)), columns=list("abcdef"), dtype=float
    )


@pytest.mark.parametrize(("code", "rows"), [(99, 1), (9, 3), (-9, 3), (-200, 3), (77, 5), (999, 90)])
@pytest.mark.parametrize("transform", ["none", "rank"])
def test_a_code_stops_until_it_is_declared_or_kept(code, rows, transform, answers, prepared, read):
    answers.iloc[:rows, :2] = code
    with pytest.raises(InputError, match=f"of a, b, .*--na-value={code} .*--keep-value={code}$"):
        prepared(answers, transform=transform)
    declared = prepared(answers, na_values=code).preparation.apply(read(answers, na_values=code))
    np.testing.assert_array_equal(declared.values, answers.replace(code, np.nan))
    np.testing.assert_array_equal(prepared(answers, keep_values=code, transform="none").values, answers)


@pytest.mark.parametrize("code", [-999, -99.99, -999.25])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_one_cell_is_enough_for_the_plainest_codes(code, precision, noise, prepared):
    noise.iloc[7, 2] = code
    with pytest.raises(InputError, match=f"--na-value={code} "):
        prepared(noise.astype(precision))
    assert prepared(noise.astype(precision), keep_values=code).values[7, 2] == precision(code)


def test_several_codes_are_named_at_once(answers, prepared):
    answers.iloc[:4, 0], answers.iloc[4:8, 0] = 98, 99
    with pytest.raises(InputError, match="--na-value=98 --na-value=99"):
        prepared(answers)


def test_a_covariate_s_code_stops_too(noise, prepared):
    age = np.r_[999, 999, np.random.default_rng(0).integers(18, 80, 198)]
    with pytest.raises(InputError, match=r"values of age.*--na-value=999"):
        prepared(noise.assign(age=age), covariates="age")


def test_a_code_in_rows_or_columns_that_are_not_used_does_no_harm(noise, prepared):
    noise.iloc[:20, 0] = -999
    assert prepared(noise, last=180).notes[-1].kind == "last_rows"
    assert prepared(noise, exclude="a").names == list("bcdef")


LOOKALIKES = {
    "zero-inflated": lambda rng, shape: rng.poisson(900, shape) * (rng.random(shape) < 0.5),
    "sparse counts": lambda rng, shape: rng.negative_binomial(0.1, 0.05, shape),
    "signed counts": lambda rng, shape: np.round(2 * rng.standard_t(3, shape)),
    "detection floor": lambda rng, shape: np.where(rng.random(shape) < 0.2, 20, rng.normal(900, 30, shape)),
    "logged pseudocount": lambda rng, shape: np.log(rng.poisson(2, shape) + 1e-9),
    "top-coded": lambda rng, shape: rng.lognormal(3.5, 1, shape).round().clip(max=99),
    "answers from 1 to 9": lambda rng, shape: rng.binomial(8, 0.3, shape) + 1,
    "dummies": lambda rng, shape: 99 * (rng.random(shape) < 0.3),
}


@pytest.mark.parametrize("shape", [(20, 10), (40, 2000), (300, 20)])
@pytest.mark.parametrize("kind", LOOKALIKES)
def test_ordinary_values_are_kept(kind, shape, prepared):
    values = LOOKALIKES[kind](np.random.default_rng(0), shape).astype(float)
    result = prepared(values)
    np.testing.assert_array_equal(result.values, values[:, [int(name[1:]) - 1 for name in result.names]])


def test_a_value_to_keep_is_a_number(noise, prepared):
    with pytest.raises(InputError, match="--keep-value must be a number"):
        prepared(noise, keep_values="none")
