import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipod_cli.data.names import guard, unguard
from ipod_cli.data.side_files import read_groups, read_square_matrix
from ipod_cli.errors import InputError

MATRIX = np.random.default_rng(0).normal(size=(4, 4)) * np.geomspace(1e-20, 1e20, 4)


@given(st.text("'=+-@\t\ra1 "))
def test_guarding_is_invertible_and_leaves_no_formula(name):
    assert unguard(guard(name)) == name
    assert not guard(name).startswith(tuple("=+-@\t\r"))


@pytest.mark.parametrize(
    "text",
    [
        "ticker,sector\nNA,Health Care\n7,1\nother,x\n",
        "NA\tHealth Care\n7\t1\nother\tx\n",
        ",ticker,sector\n1,NA,Health Care\n2,7,1\n",
    ],
)
def test_groups(text, write):
    assert read_groups(write(text), ["7", "NA", "unlisted"]) == {"NA": "Health Care", "7": "1"}


def test_groups_stay_as_written(write):
    assert read_groups(write("007,1.1\n7,1.10\n"), ["7", "007"]) == {"007": "1.1", "7": "1.10"}


def test_groups_that_name_no_variable_are_refused(write):
    with pytest.raises(InputError, match="none of the variables"):
        read_groups(write("a,b\nc,d\n"), ["x"])


@pytest.mark.parametrize("names", [["a", "=b", "NA", "d,e"], ["1377", "5", "-92", "8"], ["1", "2", "3", "4"]])
def test_a_named_matrix_reads_back_exactly_in_any_order(names, write):
    guarded = pd.Index(map(guard, names), name="variable")
    path = write(pd.DataFrame(MATRIX, guarded, guarded).to_csv())
    np.testing.assert_array_equal(read_square_matrix(path, names[::-1]), MATRIX[::-1, ::-1])


@pytest.mark.parametrize("options", [{}, {"index": False}, {"index": False, "header": False}])
def test_a_matrix_without_names_keeps_its_order(options, write):
    path = write(pd.DataFrame(MATRIX).to_csv(**options))
    np.testing.assert_array_equal(read_square_matrix(path, list("abcd")), MATRIX)


def test_a_matrix_of_other_variables_is_refused(write):
    path = write(pd.DataFrame(MATRIX, list("abcd"), list("abcd")).to_csv())
    with pytest.raises(InputError, match="lacks x"):
        read_square_matrix(path, list("abcx"))
    with pytest.raises(InputError, match="4 variables, and the data 3"):
        read_square_matrix(path, list("abc"))
