"""Call the numerical code, and put names and provenance on what it gives."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from math import comb
from typing import Any

import numpy as np
import pyarrow as pa

from ipod_cli.arrays import Indices, Mask
from ipod_cli.data.names import matching, positions_of
from ipod_cli.data.notes import warn
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.preparation.regression import regress
from ipod_cli.errors import InputError, VariableError
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.options.comparison import SimulateOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import FactorOptions, IpodOptions, Options, TiltOptions
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.methods import describe_fit
from ipod_cli.results.result import Result
from ipod_cli.results.simulated import SimulatedData
from ipod_cli.results.store.summary import describe_input, describe_run
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

MOST_PAIRS = 12_500_000
"""All those of 5,000 variables."""


def estimate(
    prepared: Prepared, reading: InputOptions, options: IpodOptions | TiltOptions, workers: Workers
) -> Result:
    """Run the estimator that `options` belong to. `reading` is only recorded."""
    with naming_errors(prepared):
        paired = paired_variables(prepared.names, options.pairs)
        # Each estimator brings its own kernels, which the others' users should not wait for.
        if isinstance(options, IpodOptions):
            from ipod_cli.estimators.ipod import fit_ipod

            estimator = partial(fit_ipod, options=options, workers=workers, paired=paired)
        else:
            from ipod_cli.estimators.tilt import fit_tilt

            estimator = partial(fit_tilt, options=options, workers=workers, paired=paired)
        if options.lags:
            from ipod_cli.estimators.lags.fitting import fit_with_lags

            fit, kept = fit_with_lags(prepared.observations, estimator, options, workers)
            prepared = _of_rows(prepared, kept)
        elif options.horizon > 1:
            from ipod_cli.estimators.lags.horizon import over_horizon, require_horizon

            require_horizon(prepared.observations)
            fit = _of_one_row(prepared.observations, estimator, options, workers)
            fit = over_horizon(fit, prepared.observations, options, workers)
        else:
            fit = _of_one_row(prepared.observations, estimator, options, workers)
    result = name_fit(
        *_with_latent_effects(fit, prepared, workers), describe_run([options, reading], workers.seconds)
    )
    return replace(result, provenance={**result.provenance, **describe_fit(result.summary)})


def _of_one_row(
    observations: Observations, estimator: Callable[[Observations], Fit], options: Options, workers: Workers
) -> Fit:
    if not options.forecast:
        return estimator(observations)
    from ipod_cli.estimators.forecast.forecaster import Forecaster

    forecaster = Forecaster.learn(observations, estimator, workers)
    with workers.stage("forecasting"):
        return forecaster.after(observations, workers, options.horizon)


def _of_rows(prepared: Prepared, rows: Indices) -> Prepared:
    """To label and count these alone."""
    values = prepared.values[rows]
    return replace(prepared, values=values, rows=prepared.rows[rows], observations=Observations(values))


def _with_latent_effects(fit: Fit, prepared: Prepared, workers: Workers) -> tuple[Fit, Prepared]:
    """The covariates' regression again, for the latent variables in place of the recorded values."""
    preparation, latent = prepared.preparation, fit.latent
    if not (
        latent
        and latent.values is not None
        and preparation
        and preparation.regression
        and prepared.covariates
    ):
        return fit, prepared
    table = replace(prepared, values=latent.values).select(preparation.names)
    _, regression, _, covariates = regress(table, preparation.regression.coding, prepared.covariates, workers)
    covariates = replace(
        covariates, loadings=covariates.loadings[positions_of(prepared.names, preparation.names)]
    )
    fit = replace(fit, covariates=covariates, latent=replace(latent, values=None))
    return fit, replace(prepared, preparation=replace(preparation, latent_regression=regression))


def paired_variables(names: list[str], patterns: tuple[str, ...]) -> Mask | None:
    """Those that --pairs names, if it is given."""
    if not patterns:
        return None
    paired = matching(names, patterns, "--pairs")
    count = comb(len(names), 2) - comb(int((~paired).sum()), 2)
    if count > MOST_PAIRS:
        raise InputError(f"--pairs asks for {count:,} pairs, and the limit is {MOST_PAIRS:,}: name fewer")
    require_memory(400 * count, f"Testing {count:,} pairs", "name fewer variables in --pairs")
    return paired


def estimate_k(
    prepared: Prepared, reading: InputOptions, choice: FactorOptions, workers: Workers
) -> FactorResult:
    from ipod_cli.estimators.pipeline import count_factors

    options = Options.of(asdict(choice))
    with naming_errors(prepared):
        count = count_factors(prepared.observations, options, workers)
    provenance = describe_input(prepared) | describe_run([options, reading], workers.seconds)
    return FactorResult(**vars(count), names=prepared.names, notes=prepared.notes, provenance=provenance)


def simulate(graph: str, options: SimulateOptions, workers: Workers) -> SimulatedData:
    from ipod_cli.evaluation.scenarios import draw

    n, p = options.n, options.p
    require_memory(8 * (n + 4 * options.k + 256) * max(p, 0), "this simulation", "lower --n or --p")
    with workers.stage("draw"):
        drawn = draw(graph, **asdict(options), workers=workers)
    provenance: dict[str, Any] = {"n": n} | describe_run([options], workers.seconds)
    provenance["options"]["graph"] = graph
    names = [f"x{j:0{len(str(p))}}" for j in range(1, p + 1)]
    return SimulatedData(drawn.values, Result(**vars(drawn.truth), names=names, provenance=provenance))


def name_fit(fit: Fit, prepared: Prepared, run: Mapping[str, Any]) -> Result:
    """Put the input's labels and notes on a fit. `run` comes from `describe_run`."""
    labels, notes, stopped = prepared.row_labels, prepared.notes, set(prepared.stopped)
    if prepared.rows.panel and fit.scores is not None and labels is not None:
        order = prepared.rows.reading_order()
        fit, labels = replace(fit, scores=fit.scores[order]), labels.take(order)
    if labels is not None:
        labels = np.asarray(labels) if pa.types.is_integer(labels.type) else labels.to_pylist()
    if not fit.positive_definite:
        notes += (warn("indefinite", "the estimate is not positive definite; without --plain it always is"),)
    if fit.details.get("too_few_rows"):
        rows, p = fit.details["effective_rows"], len(prepared.names)
        message = f"no edges are listed: {rows} independent rows can't tell links from chance at p = {p:,}"
        notes += (warn("too_few_rows", message),)
    return Result(
        **vars(fit),
        names=prepared.names,
        row_labels=labels,
        row_label_name=prepared.row_label_name,
        annotations=prepared.annotations,
        stopped=np.array([name in stopped for name in prepared.names]) if stopped else None,
        preparation=prepared.preparation,
        notes=notes,
        provenance=describe_input(prepared) | dict(run),
    )


@contextmanager
def naming_errors(prepared: Prepared) -> Iterator[None]:
    """Give the numerical code's input errors the name of the file, and of the variable."""
    try:
        yield
    except VariableError as error:
        raise InputError(
            f"{prepared.source}: column {prepared.names[error.index]!r} {error.problem}"
        ) from None
    except InputError as error:
        raise InputError(f"{prepared.source}: {error}") from None
