"""What the accuracy benchmark and the papers' experiments share: a command line, samples and fits."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation.graphs import Family
from ipod_cli.evaluation.scenarios import Simulation, draw
from ipod_cli.options.estimation import IpodOptions, TiltOptions
from ipod_cli.runtime.machine import usable_cores
from ipod_cli.runtime.workers import Workers

PAPER_GRAPHS = ("chain", "neighbours", "scale-free")
FAMILIES = (*PAPER_GRAPHS, "banded", "hub", "random", "grid")


@dataclass(frozen=True)
class Bench:
    workers: Workers
    seeds: int | None
    """Overrides each section's own number of repeats."""

    def draws(self, families: Sequence[str | Family], seeds: int, **scenario: Any) -> list[Simulation]:
        repeats = range(self.seeds or seeds)
        return [draw(family, seed=seed, **scenario) for family in families for seed in repeats]

    def ipod(self, data: Floats | Observations, **options: Any) -> Fit:
        from ipod_cli.estimators.ipod import fit_ipod

        observations = data if isinstance(data, Observations) else Observations(data)
        return fit_ipod(observations, IpodOptions(**options), self.workers)

    def tilt(self, values: Floats, **options: Any) -> Fit:
        from ipod_cli.estimators.tilt import fit_tilt

        return fit_tilt(Observations(values), TiltOptions(**options), self.workers)


def run_sections(description: str, sections: Sequence[Callable[[Bench], None]]) -> None:
    """Run the sections that the command line names, or all of them."""
    known = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(known)}")
    parser.add_argument("--seeds", type=int, help="repeats of each scenario, and random splits of real data")
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="threads")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(known):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    with Workers(arguments.jobs) as workers:
        for name in arguments.sections or known:
            known[name](Bench(workers, arguments.seeds))
