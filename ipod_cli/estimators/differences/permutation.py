"""Permutation tests of whether the groups' mean influences differ."""

import numpy as np
from scipy.linalg import block_diag, toeplitz
from scipy.special import chdtrc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.sample.dependence import LAGS

_TILTS = (1.0, 0.7, 0.4)
PERMUTATIONS = 1999
_MOST_BLOCKS = 500


def p_values(influences: Floats, sizes: Indices, independence: float) -> Floats:
    """For each pair, from influences of mean 0 and variance 1.

    The χ² of the groups' sums has the right tail only if the groups are of one size. A small group can draw
    a few large rows, so the statistic is held to Chernoff's exponent, which allows for that.
    """
    sums, shares = np.add.reduceat(influences, sizes.cumsum() - sizes, axis=1), sizes / sizes.sum()
    evidence = (sums**2 / sizes).sum(axis=1)
    large = evidence > len(sizes)
    slopes, influences = (sums[large] / sizes).T[:, :, None], influences[large]
    exponents = []
    for tilt in _TILTS:
        generating = sum(
            share * np.exp(tilt * slope * influences) for share, slope in zip(shares, slopes, strict=True)
        )
        exponents.append(2 * (tilt * evidence[large] - np.log(generating).sum(axis=1)))
    evidence[large] = np.clip(np.max(exponents, axis=0), 0, evidence[large])
    return chdtrc(len(sizes) - 1, independence * evidence)


def overall_p_value(
    influences: Floats, sizes: Indices, independence: float, share_not_copied: float
) -> float:
    """Of the sum of many pairs' χ², by permutation. Long groups are permuted in blocks of consecutive rows.

    The sum is one of products between a group's blocks. A block's product with itself is left out, so that a
    group that is only noisier does not count. So are those with the next rows, which may depend on it. An
    estimate of that dependence would not do: chance moves the sum by less than such an estimate errs.
    """
    length = min(-(-int(sizes.sum()) // _MOST_BLOCKS), max(int(sizes.min()) // 10, 1))
    counts = sizes // length
    firsts = sizes.cumsum() - sizes
    starts = [
        first + np.arange(count) * size // count
        for first, size, count in zip(firsts, sizes, counts, strict=True)
    ]
    blocks = np.add.reduceat(influences, np.concatenate(starts), axis=1)
    products = blocks.T @ blocks
    from_copies = (1 / share_not_copied - 1) * (len(sizes) - 1) * products.diagonal().mean()
    near = _near_blocks(counts, length)
    products = np.where(near, 0, products - products[~near].mean())
    labels = np.arange(len(sizes)).repeat(counts)
    permutations = np.random.default_rng(0).permuted(np.tile(labels, (PERMUTATIONS, 1)), axis=1)
    members = [
        (np.vstack([labels, permutations]) == group) / np.sqrt(count) for group, count in enumerate(counts)
    ]
    totals = np.sum([((each @ products) * each).sum(axis=1) for each in members], axis=0)
    totals[0] = independence * (totals[0] - from_copies)
    return float(np.mean(totals >= totals[0]))


def _near_blocks(counts: Indices, length: int) -> Mask:
    """Blocks × blocks: those of one group that lie within some rows, and a quarter of it, of each other."""
    reaches = np.minimum(-(-LAGS // length), counts // 4)
    return block_diag(*(toeplitz(np.arange(n)) <= reach for n, reach in zip(counts, reaches, strict=True)))
