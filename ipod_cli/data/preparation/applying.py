"""What preparation learns from some rows, as one value that can be applied to others, and stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipod_cli.arrays import Floats
from ipod_cli.data.preparation.flat import blank_flat_runs
from ipod_cli.data.preparation.kinds import recorded
from ipod_cli.data.preparation.panel import subject_means
from ipod_cli.data.preparation.regression import Coding, Regression
from ipod_cli.data.preparation.statistics import spaced
from ipod_cli.data.preparation.transforms import Step, apply_transforms, divisors
from ipod_cli.data.preparation.units import in_common_units
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.estimators.latent.cells import CONTINUOUS, Measurement
from ipod_cli.options.data import DIFFERENCING
from ipod_cli.runtime.workers import Workers

_CHECKED_COLUMNS = 64


@dataclass(frozen=True, kw_only=True, eq=False)
class Preparation:
    inputs: list[str]
    """The columns that are transformed: the variables, and the rest of their rows if a transform reads it."""
    keep_flat: bool
    transforms: list[Step]
    names: list[str]
    """The variables that are kept."""
    regression: Regression | None
    """On the covariates, if there are any."""
    means: Floats
    """Of each variable's prepared cells, gaps aside. `apply` does not subtract them."""
    measurement: Measurement | None = None
    """Of latent variables, if there are any."""
    latent_regression: Regression | None = None
    """Of these on the covariates."""
    subject: str | None = None
    times: list[str] = field(default_factory=list)
    """The names of these columns."""
    between: bool = False
    """Whether each subject's rows are replaced by their means."""
    subject_variances: Floats | None = None
    """The typical subject's, where others were brought to its units."""
    checksums: Floats = field(default_factory=lambda: np.empty(0))
    """Of the rows that were learnt from, by which they can be known again."""

    @property
    def kinds(self) -> list[str]:
        return self.measurement.kinds if self.measurement else [CONTINUOUS] * len(self.names)

    def apply(
        self,
        table: Table,
        covariates: Table | None = None,
        workers: Workers | None = None,
        causal: bool = False,
    ) -> Table:
        """The variables as a fit sees them, with NaN at the gaps and where a row lacks a covariate.

        Columns are matched by name, and each difference uses up the first row. The covariates are sought in
        `table` too, unless `gather_covariates` has found them. If `causal`, no row depends on a later one.
        """
        workers = workers or Workers()
        with errors_about(table.source):
            kept = self._transformed(table, workers, causal)
            return self.regression.remove(kept, covariates or table, workers) if self.regression else kept

    def recorded(self, table: Table, workers: Workers) -> Table:
        """The variables as the measurement reads them."""
        assert self.measurement is not None
        with errors_about(table.source):
            transforms = [step.transform for step in self.transforms]
            return recorded(
                table.select(self.inputs),
                self._transformed(table, workers),
                self.measurement.kinds,
                transforms,
            )

    def _transformed(self, table: Table, workers: Workers, causal: bool = False) -> Table:
        inputs = table.select(self.inputs)
        if not self.keep_flat:
            inputs = blank_flat_runs(inputs, [step.transform for step in self.transforms], causal=causal)
        table = apply_transforms(inputs, self.transforms, workers).select(self.names)
        if self.subject_variances is not None:
            table = in_common_units(table, self.subject_variances)[0]
        return subject_means(replace(table, text={})) if self.between else table

    def unclipped(self) -> Preparation:
        return replace(self, transforms=[step for step in self.transforms if step.transform != "winsorize"])

    def realised(self, table: Table, workers: Workers) -> Table:
        """What holding each variable earned: nothing while its market was closed, and no move is tamed."""
        table = table.select(self.inputs)
        steps = [step for step in self.transforms if step.transform not in ("winsorize", "rank")]
        if any(step.transform in DIFFERENCING for step in steps):
            latest = np.maximum.accumulate(np.arange(len(table.values))[:, None] * ~np.isnan(table.values))
            table = replace(table, values=np.take_along_axis(table.values, latest, axis=0))
        table = apply_transforms(table, steps, workers).select(self.names)
        return replace(table, values=np.nan_to_num(table.values))

    def divisors(self) -> dict[str, float]:
        """What each column was divided by, to give it unit norm."""
        return dict(zip(self.inputs, divisors(self.transforms, len(self.inputs)), strict=True))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Entries for an .npz file: the arrays, and under `preparation` the rest as JSON."""
        arrays: dict[str, NDArray[Any]] = {}

        def spell(part: Any) -> dict[str, Any]:
            if is_dataclass(part):
                return {"type": type(part).__name__, **vars(part)}
            key = f"preparation_{len(arrays)}"
            arrays[key] = part
            return {"type": "array", "key": key}

        text = json.dumps(self, default=spell)
        return {"preparation": np.array(text.encode()), **arrays}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Preparation:
        types: dict[str, Any] = {kind.__name__: kind for kind in (cls, Step, Regression, Coding, Measurement)}
        types["array"] = lambda key: arrays[key]
        return json.loads(
            arrays["preparation"].item(), object_hook=lambda part: types[part.pop("type")](**part)
        )


def checksums(table: Table, names: list[str]) -> Floats:
    """A number for each row. Adding one column at a time makes it the same whatever rows come with it."""
    some = table.select(names[spaced(len(names), _CHECKED_COLUMNS)]).values
    totals, rng = np.zeros(len(some)), np.random.default_rng(0)
    for column in some.T:
        totals += rng.random() * np.where(np.isnan(column), np.pi, column)
    return totals
