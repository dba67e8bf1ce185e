"""A table's cells, as the kinds of its variables read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.latent.kinds import KINDS, Kind

CONTINUOUS = "continuous"
_FOR_EACH_CELL = ("lower", "upper", "guesses")
_FOR_EACH_VARIABLE = ("kinds", "has_depth", "spreads", "has_fixed_spread")


@dataclass(frozen=True, eq=False)
class Measurement:
    """What is learnt from some rows about how the variables were measured, to read these or others by."""

    kinds: list[str]
    has_depth: Mask
    """The variables whose values in a row share one unknown shift, such as its log sequencing depth."""
    has_covariates: bool
    parameters: list[Floats]
    """Of each kind that is present, in the order of their names."""

    @classmethod
    def learn(cls, values: Floats, kinds: Sequence[str], has_depth: Mask, has_covariates: bool) -> Self:
        parameters = [kind.learn(values[:, which]).parameters for kind, which in _by_kind(kinds)]
        return cls([*kinds], has_depth, has_covariates, parameters)

    def read(self, values: Floats) -> Cells:
        lower, upper, guesses = (np.array(values, order="F") for _ in _FOR_EACH_CELL)
        spreads, is_fixed = np.full(len(self.kinds), np.nan), np.zeros(len(self.kinds), bool)
        for (cls, which), parameters in zip(_by_kind(self.kinds), self.parameters, strict=True):
            kind, own = cls(parameters), values[:, which]
            lower[:, which], upper[:, which] = kind.bounds(own)
            guesses[:, which], spreads[which] = kind.guesses(own), parameters[1]
            is_fixed[which] = kind.has_fixed_spread(self.has_covariates)
        return Cells(lower, upper, guesses, np.array(self.kinds), self.has_depth, spreads, is_fixed)


@dataclass(frozen=True, eq=False)
class Cells:
    """Three arrays of rows × variables in the latent variables' own units, and four for the variables."""

    lower: Floats
    upper: Floats
    guesses: Floats
    kinds: NDArray[np.str_]
    has_depth: Mask
    spreads: Floats
    """Rough standard deviations, and NaN for continuous variables."""
    has_fixed_spread: Mask

    @classmethod
    def pooled(cls, groups: Sequence[Self]) -> Self:
        """One group's rows after another's. Spreads that are a convention become 1 in each."""
        fixed = np.all([group.has_fixed_spread for group in groups], axis=0)
        units = [np.where(fixed, group.spreads, 1) for group in groups]
        arrays = {
            name: np.vstack([getattr(group, name) / unit for group, unit in zip(groups, units, strict=True)])
            for name in _FOR_EACH_CELL
        }
        spreads = np.where(fixed, 1, np.mean([group.spreads for group in groups], axis=0))
        return replace(groups[0], **arrays, spreads=spreads, has_fixed_spread=fixed)

    def of_rows(self, rows: Indices) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _FOR_EACH_CELL})

    def of_variables(self, variables: Indices) -> Self:
        names = (*_FOR_EACH_CELL, *_FOR_EACH_VARIABLE)
        return replace(self, **{name: getattr(self, name)[..., variables] for name in names})

    @property
    def by_kind(self) -> list[tuple[type[Kind], Mask]]:
        return _by_kind(self.kinds.tolist())

    def guesses_without_depth(self) -> Floats:
        """Centring the variables first keeps a gap from shifting its whole row."""
        if not self.has_depth.any():
            return self.guesses
        shifted = np.ma.masked_invalid(self.guesses[:, self.has_depth])
        return self.guesses - np.outer(
            (shifted - shifted.mean(axis=0)).mean(axis=1).filled(0), self.has_depth
        )


def _by_kind(kinds: Sequence[str]) -> list[tuple[type[Kind], Mask]]:
    return [(KINDS[name], np.array(kinds) == name) for name in sorted(set(kinds) - {CONTINUOUS})]
