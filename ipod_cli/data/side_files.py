"""Files that say something about the variables of a data matrix."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ipod_cli.arrays import Floats
from ipod_cli.data.reading import read_table


def read_groups(path: str | Path, names: Sequence[str]) -> dict[str, str]:
    """The group of each of `names` that a two-column file lists. An InputError if it lists none."""
    return {name: group for name, group in pd.read_csv(path, dtype=str).to_numpy()[:, :2] if name in names}


def read_square_matrix(path: str | Path, names: Sequence[str]) -> Floats:
    """The file's matrix, with rows and columns in the order of `names`. Without names, in its own order."""
    table = read_table(path)
    order = [table.names.index(name) for name in names]
    return table.values[np.ix_(order, order)]
