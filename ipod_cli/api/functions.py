"""The Python API. Each keyword is the command-line option of the same name, and `lam` is `--lambda`."""

import inspect
import os
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, cast

from ipod_cli.api import analyses
from ipod_cli.api.runner import Analysis, Outcome, Runner
from ipod_cli.data.notes import raise_warnings
from ipod_cli.data.reading import Source
from ipod_cli.options.comparison import CompareOptions, SimulateOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.options.declaration import OptionSet, keyword, offered
from ipod_cli.options.estimation import NOT_FOR_DIFF, FactorOptions, IpodOptions, TiltOptions
from ipod_cli.options.running import RunOptions
from ipod_cli.results.differences import DiffResult
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.references import Reference
from ipod_cli.results.result import Result
from ipod_cli.results.simulated import SimulatedData

if TYPE_CHECKING:
    from ipod_cli.results.comparison import Comparison


def accepts[Function: Callable[..., Any]](
    *sets: type[OptionSet], also: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature, and refuse any other keyword."""

    def decorate(function: Function) -> Function:
        written = inspect.signature(function, annotation_format=Format.FORWARDREF)
        *named, _ = written.parameters.values()
        keywords = map(keyword, offered(*sets, also=also, without=without).values())
        signature = written.replace(parameters=[*named, *keywords])

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            given = signature.bind(*arguments, **options)
            given.apply_defaults()
            return function(*given.args, **given.kwargs)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Function, checked)

    return decorate


@accepts(IpodOptions, InputOptions, RunOptions, also=("forecast", "horizon", "lags"))
def ipod(data: Source, **options: Any) -> Result:
    """Estimate a precision matrix and its network by IPOD: factors, then CLIME, refit and blend.

    `data` is a path, a DataFrame or an array, with one row for each observation.
    """
    return _run(analyses.estimate, IpodOptions.of(options), data, options)


@accepts(TiltOptions, InputOptions, RunOptions, also=("forecast", "horizon", "lags"))
def tilt(data: Source, **options: Any) -> Result:
    """Estimate a precision matrix and its network by pairwise tilting. `data` is as for `ipod`."""
    return _run(analyses.estimate, TiltOptions.of(options), data, options)


@accepts(FactorOptions, InputOptions, RunOptions)
def estimate_k(data: Source, **options: Any) -> FactorResult:
    """Count the hidden factors by every criterion. `data` is as for `ipod`."""
    return _run(analyses.estimate_k, FactorOptions.of(options), data, options)


@accepts(IpodOptions, InputOptions, RunOptions, without=NOT_FOR_DIFF)
def diff(*data: Source | Mapping[Any, Source], group_by: str | None = None, **options: Any) -> DiffResult:
    """Test how the networks of two or more groups differ.

    `data` is one input with `group_by`, one input for each group, or a mapping from names to inputs.
    """
    from ipod_cli.api.differences import named_inputs, run_diff

    if len(data) == 1 and isinstance(data[0], Mapping):
        sources = {str(name): source for name, source in data[0].items()}
    else:
        sources = named_inputs(cast(Sequence[Source], data))
    reading = InputOptions.of({**options, "group_by": group_by and str(group_by)})
    with Runner(reading, RunOptions.of(options)) as runner:
        result = run_diff(runner, sources, IpodOptions.of(options))
    raise_warnings(result.notes, stacklevel=4)
    return result


@accepts(CompareOptions, InputOptions, RunOptions, without=("between",))
def compare(
    data: Source,
    *,
    truth: Reference | None = None,
    estimates: Reference | Sequence[Reference] = (),
    weights: Any = None,
    **options: Any,
) -> Comparison:
    """Score estimators on held-out rows of `data`, and against a `truth` where one is known.

    `truth` and each of `estimates` is a result, a result folder, or a file that holds a precision matrix.
    `weights` are portfolios to backtest, as for `Result.risk`.
    """
    from ipod_cli.api.comparison import check_comparison, run_comparison

    settings = CompareOptions.of(options)
    check_comparison(settings, weights is not None)
    outside = [estimates] if isinstance(estimates, str | os.PathLike | Result) else estimates
    return _run(
        partial(run_comparison, truth=truth, estimates=outside, weights=weights), settings, data, options
    )


@accepts(SimulateOptions, RunOptions, without=("scheduler", "strict"))
def simulate(graph: str, **options: Any) -> SimulatedData:
    """Draw n rows of p variables from k factors and residuals that follow `graph`, with the truth."""
    with Runner(InputOptions(), RunOptions.of(options)) as runner:
        return analyses.simulate(graph, SimulateOptions.of(options), runner.workers)


def _run[Kind: Outcome](
    analyse: Analysis[Kind], settings: OptionSet, data: Source, keywords: Mapping[str, Any]
) -> Kind:
    with Runner(InputOptions.of(keywords), RunOptions.of(keywords)) as runner:
        outcome = runner.run(analyse, settings, data)
    raise_warnings(outcome.notes, stacklevel=5)
    return outcome
