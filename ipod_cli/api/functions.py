"""The Python API. Each keyword is the command-line option of the same name, and `lam` is `--lambda`."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, Unpack

from ipod_cli.api import steps
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.reading import Source
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import IpodOptions, Options, TiltOptions
from ipod_cli.options.keywords import FactorKeywords, IpodKeywords, TiltKeywords, pick, require_known
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.result import Result
from ipod_cli.runtime.workers import Workers

Outcome = TypeVar("Outcome")
Settings = TypeVar("Settings")


class DataWarning(UserWarning):
    """Something was dropped or filled, or needs a look. The result's `notes` hold the details."""


def ipod(data: Source, **options: Unpack[IpodKeywords]) -> Result:
    """Estimate a precision matrix and its network by IPOD: factors, then CLIME, refit and blend.

    `data` is a path, a DataFrame or an array, with one row for each observation.
    """
    require_known(options, IpodKeywords)
    return run(steps.estimate, data, pick(IpodOptions, options), options)


def tilt(data: Source, **options: Unpack[TiltKeywords]) -> Result:
    """Estimate a precision matrix and its network by pairwise tilting. `data` is as for `ipod`."""
    require_known(options, TiltKeywords)
    return run(steps.estimate, data, pick(TiltOptions, options), options)


def estimate_k(data: Source, **options: Unpack[FactorKeywords]) -> FactorResult:
    """Count the hidden factors by every criterion. `data` is as for `ipod`."""
    require_known(options, FactorKeywords)
    return run(steps.estimate_k, data, pick(Options, options), options)


def run(
    analyse: Callable[[Prepared, InputOptions, Settings, Workers], Outcome],
    data: Source,
    settings: Settings,
    keywords: Mapping[str, Any],
) -> Outcome:
    """Read `data` and analyse it as the `DataKeywords` say. Warnings among its notes become Python's."""
    reading, strict = pick(InputOptions, keywords), keywords.get("strict", False)
    with steps.make_workers(*map(keywords.get, ("jobs", "scheduler", "progress"))) as workers:
        prepared = steps.prepare(steps.read(data, reading, workers), reading, workers)
        if strict:
            steps.refuse_warnings(prepared.notes, prepared.source)
        outcome = analyse(prepared, reading, settings, workers)
    notes = getattr(outcome, "notes", prepared.notes)
    if strict:
        steps.refuse_warnings(notes, prepared.source)
    for note in notes:
        if note.warning:
            warnings.warn(note.message, DataWarning, stacklevel=3)
    return outcome
