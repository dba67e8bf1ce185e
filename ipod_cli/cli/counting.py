"""What `estimate-k` does once its options are parsed."""

import sys
from functools import partial
from typing import Any

from ipod_cli.api import steps
from ipod_cli.cli.batch import Batch, is_batch
from ipod_cli.cli.job import Job
from ipod_cli.cli.session import open_session
from ipod_cli.cli.shared_options import require_output
from ipod_cli.cli.stdout import print_json, print_lines, print_table
from ipod_cli.options.estimation import Options
from ipod_cli.options.keywords import pick
from ipod_cli.options.output import REPORT
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.folder import Contents
from ipod_cli.results.highlights import CRITERIA, leading_variables

_FEWEST_ROWS = 10
_BAR_WIDTH = 32


def count(values: dict[str, Any]) -> None:
    settings = pick(Options, values)
    require_output(values, "report")
    with open_session(values) as session:
        job = Job(
            session=session,
            values=values,
            analyse=steps.estimate_k,
            settings=settings,
            files=["eigenvalues.csv", "loadings.csv", *[REPORT] * values["report"]],
            contents=partial(_contents, report=values["report"]),
        )
        (_count_batch if is_batch(values) else _count_one)(job)


def _count_one(job: Job[FactorResult]) -> None:
    result = job.run_alone()
    if job.values["as_json"]:
        print_json(result.summary)
    else:
        _print_tables(result)
    if job.values["output"] is not None:
        job.session.terminal.say(f"{job.values['output']}: {', '.join(job.files)}, summary.json", "Wrote ")


def _count_batch(job: Job[FactorResult]) -> None:
    batch = Batch(job, lambda name, result: None)
    batch.run()
    counts = {name: summary for name, summary in batch.summaries.items() if "error" not in summary}
    if job.values["as_json"]:
        print_json(batch.summaries)
    elif counts:
        rows = [
            [name, str(summary["k"]), *(str(summary["criteria"].get(rule, "")) for rule in CRITERIA)]
            for name, summary in counts.items()
        ]
        print_table(["input", "K", *CRITERIA], rows, "<>" + ">" * len(CRITERIA))
    batch.conclude()


def _contents(result: FactorResult, report: bool) -> Contents:
    if not report:
        return result.contents()
    from ipod_cli.results.report import write_factor_report

    return result.contents().adding({REPORT: partial(write_factor_report, result)})


def _print_tables(result: FactorResult) -> None:
    print_lines(f"K = {result.k}, by the {result.criterion} criterion")
    for number, loadings in enumerate(result.loadings.T[:_FEWEST_ROWS], 1):
        print_lines(f"  {number}  {leading_variables(loadings, result.names)}")
    print_lines("")
    criteria = [[name, str(k), CRITERIA.get(name, "")] for name, k in result.criteria.items()]
    print_table(["criterion", "K", "rule"], criteria, "<><")
    print_lines("")
    scree = "scree" if sys.stdout.isatty() else ""
    print_table(
        ["component", "eigenvalue", "ratio", "explained", scree], _spectrum(result, bool(scree)), ">>>><"
    )
    least, most = min(result.criteria.values()), max(result.criteria.values())
    if least < most:
        print_lines(
            "",
            f"The criteria disagree, from {least} to {most}. Eigenvalues can take a hub for a factor and",
            "miss a weak one. Too many factors cost less than too few; --k N overrides the choice.",
        )


def _spectrum(result: FactorResult, with_bars: bool) -> list[list[str]]:
    eigenvalues, ratios, explained = result.eigenvalues, result.ratios, result.explained
    rows = []
    for j, eigenvalue in enumerate(eigenvalues[: max(_FEWEST_ROWS, result.k + 3)]):
        bar = ("█" if j < result.k else "░") * max(1, round(_BAR_WIDTH * eigenvalue / eigenvalues[0]))
        ratio = f"{ratios[j]:.2f}" if j < len(ratios) else ""
        rows.append([str(j + 1), f"{eigenvalue:#.4g}", ratio, f"{explained[j]:.1%}", bar * with_bars])
    return rows
