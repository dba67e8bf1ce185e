"""How far rows depend on each other, read from the cosines between their residuals (Efron 2009).

Where rows s and t correlate at rₛₜ, every sample covariance is as noisy as if row t counted for 1/Σₛ rₛₜ² of
a row. That one rule covers time series, blocks and copies. All functions take rows of unit length.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.sample.panel import Panel

LAGS = 12
"""Rows that are further apart are taken to be independent, unless they are copies."""
PAIRED_ROWS = 1000
"""Work on all pairs of rows is done on this many."""
_STOP_BAND, _LEAST_STOPPED = 0.01, 0.1
"""Series are filtered if they have under this share of their mean power at this share of the frequencies."""
_NEGLIGIBLE_SIZE = 0.01
"""Beside a leading singular value, one of this share comes from rounding."""
_MOST_CONFOUNDS = 100
_PAIRED_VARIABLES = 24


def lagged_cosines(directions: Floats, lag: int) -> Floats:
    return np.einsum("ij,ij->i", directions[lag:], directions[:-lag])


def lag_moments(directions: Floats) -> tuple[Floats, Floats]:
    """The mean cosine and the mean squared cosine at the near lags 1, 2, …, and at as many far ones."""
    lags = min(max(len(directions) // 6, 1), LAGS)
    cosines = [lagged_cosines(directions, lag) for lag in range(1, 2 * lags + 1)]
    means, squares = np.transpose([(each.mean(), each @ each / len(each)) for each in cosines])
    return means.reshape(2, lags), squares.reshape(2, lags)


def serial_inflation(directions: Floats) -> float:
    """Σₛ rₛₜ² over a typical row's neighbours in the file, less what chance gives.

    Near lags are measured against far ones, so the long plateau of a file sorted by condition counts for
    nothing. Mean cosines see a common correlation best. Squared ones also see blocks, whose last rows are
    unrelated to the next.
    """
    (near, far), (near_squares, far_squares) = lag_moments(directions)
    chance, lags = max(far_squares.mean() - far.mean() ** 2, 0), len(near)
    error = chance * np.sqrt(4 * lags / len(directions))
    common = ((near - far.mean()) ** 2).sum() - 2 * lags * chance / len(directions)
    uneven = ((near_squares - far_squares.mean()).sum() - 3 * error) / max(1 - far_squares.mean(), 0.1)
    return 1 + 2 * float(max(common, uneven, 0))


def filtering_inflation(rows: Floats) -> float:
    """The same for standardised series that a filter has left without some frequencies; otherwise 1.

    Dependence then reaches every distance. For a spectrum P it is n ΣP²/(ΣP)² (Bartlett 1946). Regressing out
    confounds takes further dimensions from the pass band.
    """
    n = len(rows)
    power = (abs(np.fft.rfft(rows * np.hanning(n)[:, None], axis=0)) ** 2).sum(axis=1)
    passed = float(np.mean(power > _STOP_BAND * power.mean()))
    if n < 2 * LAGS or rows.shape[1] < 2 or not 0 < passed <= 1 - _LEAST_STOPPED:
        return 1.0
    inflation = float(len(power) * (power @ power) / power.sum() ** 2)
    return max(inflation, n / _dimensions(rows, n / inflation, n * passed))


def _dimensions(rows: Floats, effective: float, band: float) -> float:
    """The effective rows that confounds leave, of those of a pass band with so many dimensions.

    Where the variables outnumber the dimensions, their rank tells. Otherwise their partial correlations do,
    since most of these are chance, and d dimensions give them d − p + 1 degrees of freedom.
    """
    p, (_, sizes, axes) = rows.shape[1], np.linalg.svd(rows, full_matrices=False)
    rank = int(np.count_nonzero(sizes > _NEGLIGIBLE_SIZE * np.median(sizes[:LAGS])))
    if rank < (1 - _LEAST_STOPPED) * p:  # A smaller loss of rank may come from columns that are sums.
        return effective * rank / band
    precision = axes[:rank].T / sizes[:rank] ** 2 @ axes[:rank] + 1e-100
    squares = (precision**2 / np.outer(precision.diagonal(), precision.diagonal()))[np.triu_indices(p, 1)]
    by_chance = p + float(chdtri(1, 0.5) * (1 / np.median(squares) - 1)) * (rank == p)
    # Where most pairs are really linked, that is far too low.
    return max(by_chance, effective - _MOST_CONFOUNDS, effective / 3)


def pairwise_products(rows: Floats) -> Floats:
    """Each row's products of some pairs of variables. Their canonical order makes these pairs arbitrary."""
    first, second = np.triu_indices(min(rows.shape[1], _PAIRED_VARIABLES), 1)
    some = rows[:, np.linspace(0, rows.shape[1] - 1, second.max(initial=0) + 1, dtype=int)]
    return some[:, first] * some[:, second]


def typical_design_effect(products: Floats, panel: Panel) -> float:
    """The variance of their sums across subjects, over that across rows (Kish 1965); and at least 1."""
    products = products - products.mean(axis=0)
    across = ((panel.members @ products) ** 2).sum(axis=1) @ (1 / (1 - panel.sizes / len(products)))
    return max(float(across / (np.vdot(products, products) + 1e-100)), 1.0)


def lag_one_coefficient(directions: Floats, is_observed: Mask) -> float:
    """The a of an AR(1), from correlations c + (1 − c)aᵏ at lags 1 and 2, whatever the plateau c ≥ 0."""
    # A cosine lacks the cells that either row does.
    overlaps = [
        np.mean(is_observed[lag:] & is_observed[:-lag]) / is_observed.mean() + 1e-12 for lag in (1, 2)
    ]
    first, second = [lagged_cosines(directions, lag).mean() for lag in (1, 2)] / np.array(overlaps)
    most = first + 2 / len(directions)  # Centring lowers every correlation.
    return float(np.clip(min((first - second) / (1 - first + 1e-12), most), -0.99, 0.99))


def copies(directions: Floats, shuffled: Floats, positions: Indices, lags: int) -> tuple[Indices, float]:
    """Each row's first copy or near copy, and what the mean row counts for, given its copies beyond `lags`.

    Two rows are copies when their cosine is nearer to 1 than to the greatest among the `shuffled` rows, whose
    columns were permuted apart. So rows that agree by chance, as the answers to a short survey do, are not.
    """
    rows, shuffled_rows = directions.astype(np.float32), shuffled.astype(np.float32)
    chance = np.triu(shuffled_rows @ shuffled_rows.T, 1).max()
    cosines = rows @ rows.T
    first, second = np.nonzero(cosines > (1 + chance) / 2 + 1e-3)
    far, n = abs(positions[first] - positions[second]) > lags, len(rows)
    inflations = 1 + np.bincount(first, far * cosines[first, second] ** 2, n)
    labels = connected_components(csr_array((np.ones(len(first)), (first, second)), shape=(n, n)))[1]
    # A smooth series links all its rows in a chain, which no fold could hold.
    held_together = np.bincount(labels)[labels] <= max(2, n // 6)
    leaders = np.where(held_together, np.unique(labels, return_index=True)[1][labels], np.arange(n))
    return positions[leaders], float(np.mean(1 / inflations))
