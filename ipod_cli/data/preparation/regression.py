"""Regress covariates out of the variables, each on the cells that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.cells import PLAIN, as_text
from ipod_cli.data.formats.content import require_room
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import counted, inform
from ipod_cli.data.preparation.statistics import by_columns, mean, variance
from ipod_cli.data.preparation.transforms import Step, apply_transforms, learn_transforms
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Covariates
from ipod_cli.linalg.dense import principal_root
from ipod_cli.linalg.design import Design
from ipod_cli.options.data import DIFFERENCING, InputOptions, Missing
from ipod_cli.runtime.workers import Workers, blocks

_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Coded:
    """The covariates of some rows, as numbers."""

    groups: Indices
    """The level of the categorical covariate that has the most, or −1 for a new one. Without any, 0."""
    columns: Floats
    """The numeric covariates, then an indicator of each level of the other categorical ones."""
    unknown: Mask
    """The rows that lack a covariate."""


@dataclass(frozen=True, eq=False)
class Coding:
    numeric: list[str]
    transformed: list[str]
    """Those that go through `transforms`: an index's price must become a return with the stocks'."""
    transforms: list[Step]
    categorical: list[str]
    """The subject comes first, or else the one with the most levels."""
    levels: list[list[str]]

    def code(self, covariates: Table, positions: Indices, workers: Workers) -> Coded:
        own = apply_transforms(covariates.select(self.transformed), self.transforms, workers).at(positions)
        covariates = covariates.at(positions)
        numbers = np.array(covariates.select(self.numeric).values)
        numbers[:, positions_of(self.transformed, self.numeric)] = own.values
        unknown, codes = np.isnan(numbers).any(axis=1), []
        for name, levels in zip(self.categorical, self.levels, strict=True):
            cells = column_as_text(covariates, name, "--covariates")
            written, (values, words) = pa.array(levels, pa.string()), PLAIN.parse(cells)
            # Levels that were learnt from numbers are known however these are written.
            by_value = pc.index_in(as_text(values), written)
            codes.append(
                pc.coalesce(pc.index_in(cells.cast(pa.string()), written), by_value).fill_null(-1).to_numpy()
            )
            unknown |= (codes[-1] < 0) & np.isnan(values) & ~words
        groups, *others = codes or [np.zeros(len(numbers))]
        require_room(len(numbers), sum(map(len, self.levels[1:])), 48)
        # A new level has no indicator, and so the mean effect of the known ones, which sum to zero.
        indicators = [np.equal.outer(a, range(len(b))) for a, b in zip(others, self.levels[1:], strict=True)]
        return Coded(groups.astype(np.int64), np.hstack([numbers, *indicators]), np.asarray(unknown))


@dataclass(frozen=True, eq=False)
class Regression:
    """A row of group g with columns x leaves the means by effects[g] + (x − centres[g]) · coefficients."""

    coding: Coding
    sizes: Indices
    """How many rows each group had."""
    centres: Floats
    """The groups' means of the q columns. The last row is for a new level, as in `effects`."""
    coefficients: Floats
    """q × p."""
    effects: Floats

    def remove(self, table: Table, covariates: Table, workers: Workers) -> Table:
        """The residuals, about the variables' own means."""
        coded = self.coding.code(covariates, table.rows.positions, workers)
        values, residuals = table.values, np.empty(table.values.shape)

        def subtract(rows: slice) -> None:
            groups = coded.groups[rows]
            fitted = self.effects[groups] + (coded.columns[rows] - self.centres[groups]) @ self.coefficients
            np.subtract(values[rows], fitted, out=residuals[rows])

        workers.map(subtract, blocks(len(values), max(1, _BLOCK_CELLS // values.shape[1])))
        residuals[coded.unknown] = np.nan
        return replace(table, values=residuals)


def learn_coding(
    covariates: Table, own: Sequence[str], options: InputOptions, training: Indices | None, workers: Workers
) -> Coding:
    """`own` are the input's columns. They are transformed only for differences: an age needs no logarithm."""
    transformed = [name for name in covariates.names if options.differences and name in own]
    transforms = [name for name in options.transform if transformed and name != "clr"]
    steps = learn_transforms(covariates.select(transformed), transforms, training, workers)[1]
    # A regressor must be exact, so a row whose covariate spans a gap is left out.
    steps = [Step(s.transform, s.parameters[:0]) if s.transform in DIFFERENCING else s for s in steps]
    levels = {name: encode(cells)[1].to_pylist() for name, cells in covariates.at(training).text.items()}
    categorical = sorted(levels, key=lambda name: (name != covariates.rows.subject, -len(levels[name])))
    return Coding(covariates.names, transformed, steps, categorical, [levels[name] for name in categorical])


def drop_uncovered_rows(table: Table, unknown: Mask, policy: Missing) -> Table:
    if unknown.any() and policy == "error":
        (row,) = table.rows.describe(np.flatnonzero(unknown)[:1])
        raise InputError(f"{row} lacks a covariate, and --missing error allows no gaps")
    return table.drop_rows(unknown, "rows_without_covariates", "lacking a covariate")


def regress(
    table: Table, coding: Coding, covariates: Table, workers: Workers
) -> tuple[Table, Regression, Design, Covariates]:
    """The residuals of the columns that least squares leaves something of, and how they came about."""
    coded = coding.code(covariates, table.rows.positions, workers)
    present, groups = np.unique(coded.groups, return_inverse=True)
    if coding.levels:  # A level whose rows were all left out is as good as new.
        coding = replace(coding, levels=[[coding.levels[0][code] for code in present], *coding.levels[1:]])
    ranges = np.ptp(coded.columns, axis=0)
    ranges[ranges == 0] = np.inf
    design = Design.of(groups, (coded.columns - coded.columns.mean(axis=0)) / ranges)
    if (n := len(groups)) - design.rank < 3:
        spent = design.rank - 1
        raise InputError(f"--covariates take {spent:,} degrees of freedom, too many for {counted(n, 'row')}")

    within, centres = design.within(coded.columns), design.group_means(coded.columns)
    from_basis = np.linalg.pinv(design.basis.T @ within / ranges) / ranges[:, None]

    def fit(values: Floats) -> Floats:
        """The q coefficients, then each group's effect, then a new level's."""
        values = values - mean(values)
        coefficients = from_basis @ design.coordinates(values)
        effects = design.group_means(values - within @ coefficients)
        usual = mean(effects - centres @ coefficients)
        effects = np.where(np.isnan(effects), usual + centres @ coefficients, effects)
        return np.vstack([coefficients, effects, effects.mean(axis=0)])

    coefficients, effects = np.split(by_columns(fit, table.values, workers), [len(ranges)])
    regression = Regression(
        coding, design.sizes, np.vstack([centres, centres.mean(axis=0)]), coefficients, effects
    )
    residuals = regression.remove(table, covariates, workers)
    left, total = (by_columns(variance, each.values, workers) for each in (residuals, table))
    causes = (
        "the subjects and any covariates"
        if covariates.rows.subject in coding.categorical
        else "the covariates"
    )
    explained = left < 1e-10 * total
    residuals = residuals.noted(inform("covariates", "regressed out", [*coding.numeric, *coding.categorical]))
    regression = replace(regression, coefficients=coefficients[:, ~explained], effects=effects[:, ~explained])
    return (
        residuals.drop_columns(explained, "explained_columns", f"that {causes} determine"),
        regression,
        design,
        _as_factors(regression, design, within, np.sqrt(total[~explained])),
    )


def _as_factors(regression: Regression, design: Design, within: Floats, spreads: Floats) -> Covariates:
    """The covariance that the regression took away."""
    n = len(within)
    slopes = design.basis.T @ within @ regression.coefficients / np.sqrt(n)
    rotation = np.linalg.svd(slopes / spreads, full_matrices=False)[0]
    loadings = [slopes.T @ rotation]
    if len(design.sizes) > 1:
        levels = regression.effects[:-1] - design.sizes @ regression.effects[:-1] / n
        levels *= np.sqrt(design.sizes / n)[:, None] / spreads
        loadings += [principal_root(levels, Workers())[1] * spreads[:, None]]
    return Covariates(np.hstack(loadings), (n - design.rank) / (n - 1), design.basis @ rotation * np.sqrt(n))
