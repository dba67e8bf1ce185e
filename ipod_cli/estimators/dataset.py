"""The observations as the estimators want them: standardised, in a canonical order, reduced and treated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import InputError
from ipod_cli.estimators.noise import Noise
from ipod_cli.estimators.rows import Rows, is_tall
from ipod_cli.estimators.treatment import Treatment
from ipod_cli.estimators.types import MIN_ROWS, MIN_VARIABLES, Observations
from ipod_cli.options import Options
from ipod_cli.runtime.workers import Workers

_PILOT_CELLS, _PILOT_RUNS = 1_000_000, 10


@dataclass(frozen=True)
class Dataset:
    """Rows of (x − centre) / unit. Variable j here is variable order[j] of the observations.

    The order comes from the values alone, so that ties are broken alike however the columns arrive.
    """

    order: Indices
    centre: Floats
    unit: Floats
    raw: Rows
    treated: Rows
    """The same object as `raw` unless the rows need treatment."""
    noise: Noise
    details: dict[str, float | int | str]

    @classmethod
    def of(cls, observations: Observations, options: Options, workers: Workers) -> Self:
        n, p, needed = observations.n, observations.p, MIN_ROWS + observations.covariates
        if n < needed or p < MIN_VARIABLES:
            raise InputError(f"at least {needed} rows and {MIN_VARIABLES} variables are needed")
        if observations.sample_size:
            return cls._of_covariance(observations, options.seed)
        return cls._of_rows(observations, options.plain, workers)

    @classmethod
    def _of_rows(cls, observations: Observations, plain: bool, workers: Workers) -> Self:
        values, observed, n = observations.values, observations.observed, observations.n
        pilot = _pilot(values)
        centre = pilot.mean(axis=0)
        pilot = np.subtract(pilot, centre, order="C")
        unit = _spreads(pilot)
        pilot /= unit
        order = _canonical_order(np.random.default_rng(0).standard_normal(len(pilot)) @ pilot)
        pilot = pilot.take(order, axis=1)
        whole = len(pilot) == n

        def standardised(run: slice) -> Floats:
            rows = values[run] - centre
            rows /= unit
            return rows

        def rows_after(treatment: Treatment | None) -> Rows:
            def read(run: slice) -> tuple[Floats, Floats]:
                if not treatment:
                    return standardised(run), np.ones(run.stop - run.start)
                rows = standardised(slice(max(run.start - 1, 0), run.stop)).take(order, axis=1)
                return treatment.apply(rows[1:], rows[0]) if run.start else treatment.apply(rows, None)

            if is_tall(*values.shape) and observed is None:
                rows = Rows.reduced(read, n, workers)
            elif whole and not treatment:
                return Rows(pilot, np.ones(n), np.ones(n))
            else:
                rows = Rows(*read(slice(0, n)), np.ones(n))
            return rows if treatment else replace(rows, values=rows.values.take(order, axis=1))

        raw = rows_after(None)
        noise = Noise.gaussian(len(order), observations.covariates)
        if observed is not None:
            raw = replace(raw, observed=observed[:, order])
            noise = replace(noise, coverage=observed.mean(axis=0)[order])
        treated, details = raw, {}
        if not plain:
            treatment = Treatment.fit(pilot)
            kurtosis, autocorrelation = treatment.noise(pilot)
            noise = replace(noise, kurtosis=kurtosis, autocorrelation=autocorrelation)
            treated = rows_after(treatment) if treatment.is_needed else raw
            details = {
                "row_autocorrelation": treatment.autocorrelation,
                "row_volatility": treatment.reliability,
            }
        return cls(order, centre[order], unit[order], raw, treated, noise, dict(details))

    @classmethod
    def _of_covariance(cls, observations: Observations, seed: int) -> Self:
        """Draw Gaussian rows that have exactly this covariance: given it, real ones would look the same."""
        unit = np.sqrt(observations.values.diagonal())
        correlation = observations.values / np.outer(unit, unit)
        order = _canonical_order((correlation**4).sum(axis=0))
        eigenvalues, axes = np.linalg.eigh(correlation[np.ix_(order, order)])
        kept = eigenvalues > 1e-12 * eigenvalues[-1]
        root = axes[:, kept] * np.sqrt(eigenvalues[kept]) * np.copysign(1, axes[0, kept])
        # A matrix that was shrunk or rounded can have a higher rank than its sample size allows.
        count = max(observations.n, root.shape[1] + 1)
        rows = Rows.gaussian(count, root.shape[1], np.random.default_rng(seed))
        rows = replace(rows, counts=rows.counts * observations.n / count).recoloured(root)
        noise = Noise.gaussian(len(order), observations.covariates)
        return cls(order, np.zeros(len(order)), unit[order], rows, rows, noise, {})


def _pilot(values: Floats) -> Floats:
    """All the rows or, of a great many, some evenly spaced runs."""
    n, p = values.shape
    length = max(200, _PILOT_CELLS // p // _PILOT_RUNS)
    if n <= 2 * length * _PILOT_RUNS:
        return values
    return np.vstack(
        [values[start:][:length] for start in np.linspace(0, n - length, _PILOT_RUNS, dtype=int)]
    )


def _spreads(deviations: Floats) -> Floats:
    """Standard deviations, with 1 for a variable that stands still in these rows."""
    spreads = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(deviations))
    return np.where(deviations.max(axis=0) > deviations.min(axis=0), spreads, 1.0)


def _canonical_order(fingerprints: Floats) -> Indices:
    return np.argsort(abs(fingerprints).round(9), kind="stable")
