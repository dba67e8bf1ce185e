"""The observations as series: which rows have a past, and what their means and covariates leave."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.lags.autoregression import Autoregression
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.estimators.sample.standardisation import Standardisation
from ipod_cli.linalg.design import Design
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

_ROWS_PER_LAG = 10


@dataclass(frozen=True)
class Series:
    deviations: Floats
    """All the rows, in standard form."""
    standardisation: Standardisation
    panel: Panel
    kept: Indices
    """The rows that have all of their past."""
    design: Design
    """Of these."""
    lags: int

    @classmethod
    def of(cls, observations: Observations, lags: int, workers: Workers) -> Self:
        (n, p), whole = observations.values.shape, observations.design
        panel = observations.panel or Panel.of_series(n)
        kept = np.flatnonzero(panel.has_past(lags))
        design = whole.of_some(kept) if whole and len(kept) else Design.of_intercept(len(kept))
        if len(kept) < (needed := _ROWS_PER_LAG * (lags + 1) + design.rank):
            raise InputError(
                f"--lags {lags} needs {needed:,} rows that directly follow {lags} more, "
                f"and there are {len(kept):,}: lower it, or check --time"
            )
        if _explained_share(panel[kept].sizes) < 0.5:
            raise InputError(
                f"--lags {lags} needs about {lags + 3} consecutive rows of each subject, "
                "to tell its links from the subject's means: drop it, or lower it"
            )
        what = f"Fitting {n:,} rows of {p:,} variables with --lags {lags}"
        require_memory(8 * 8 * n * p * (lags + 1), what, "lower --lags, or give --top or --last")
        standardisation = Standardisation.of(observations.values, workers)
        deviations = standardisation.apply(observations.values, workers)
        return cls(deviations, standardisation, panel, kept, design, lags)

    @cached_property
    def kept_panel(self) -> Panel:
        return self.panel[self.kept]

    def past(self, autoregression: Autoregression, precision: Precision) -> tuple[Floats, Floats]:
        """As `Autoregression.past`, for the rows that are kept."""
        residuals, scores = autoregression.past(self.deviations, self.panel, precision)
        return residuals[self.kept], scores[self.kept]

    def innovations(self, autoregression: Autoregression, precision: Precision) -> Observations:
        values = autoregression.innovations(self.deviations, self.panel, precision)[self.kept]
        if self.design.rank == 1:
            return Observations(values, panel=self.kept_panel)
        return Observations(self.design.residuals(values), design=self.design, panel=self.kept_panel)

    def with_slopes_on_scores(self, autoregression: Autoregression, precision: Precision) -> Autoregression:
        """With the Γₗ of least squares. A gap counts as an error of 0, which the slopes are scaled up for."""
        residuals, scores = self.past(autoregression, precision)
        errors = self.design.residuals(self.deviations[self.kept] - residuals @ autoregression.coefficients.T)
        slopes = np.linalg.lstsq(self.design.residuals(scores), np.nan_to_num(errors))[0]
        return replace(autoregression, on_scores=(slopes / np.isfinite(errors).mean(axis=0)).T)

    def without_centring_bias(self, errors: Floats) -> Floats:
        """Errors that are centred within each subject, corrected for Nickell's (1981) bias.

        A subject's mean error holds the earlier errors, and so correlates with the past. In T rows, 2/(T − 1)
        times the sum of the earlier errors cancels that, up to terms in 1/T². It also takes away a share
        1/(T − 1) of whatever the past explains, which is put back.
        """
        sizes = self.kept_panel.sizes
        weights = 2 / (sizes - 1).clip(1)[self.kept_panel.labels, None]
        return (errors + weights * (errors.cumsum(axis=0) - errors)) / _explained_share(sizes)


def _explained_share(sizes: Indices) -> float:
    return float((sizes - 2).clip(0).sum() / max((sizes - 1).sum(), 1))
