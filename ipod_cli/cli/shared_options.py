"""Options that several commands take. Each value arrives under its field name in the option classes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, get_args

import click

from ipod_cli.options.data import TRANSFORMS, DecimalMark, Missing
from ipod_cli.options.estimation import Criterion
from ipod_cli.options.output import DENSE_LIMIT, Format

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(dir_okay=False, exists=True, path_type=Path)
DATA = click.Path(allow_dash=True, readable=False)
"""A data file or `-`. It is checked when it is read, so that one bad input doesn't stop a batch."""


class SectionOption(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *args: Any, section: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.section = section


class Command(click.Command):
    """Lists its own options first, then the shared ones by section, then `examples`."""

    def __init__(self, *args: Any, examples: tuple[str, ...] = (), **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.examples = examples

    def option_sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        return sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {example}\n" for example in self.examples))
        for title, records in self.option_sections(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=24)


class NumberOr(click.ParamType):  # type: ignore[type-arg]
    """A number, or one of a few words."""

    name = "number"

    def __init__(self, number: Callable[[str], float], **words: object) -> None:
        self._number = number
        self._words = words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._words[value] if value in self._words else self._number(value)
        except ValueError:
            kind = "a whole number" if self._number is int else "a number"
            self.fail(f"{value!r} is not {', '.join(self._words)} or {kind}.", param, ctx)


def one_of(choices: object) -> click.Choice[str]:
    """The values of a Literal type."""
    return click.Choice(get_args(choices))


def option(section: str, *names: str, help: str, **settings: Any) -> Decorator:
    return click.option(*names, cls=SectionOption, section=section, help=help, **settings)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _negated(_ctx: click.Context, _: click.Parameter, given: bool) -> bool:
    return not given


def _require_report_extra(ctx: click.Context, _: click.Parameter, asked: bool) -> bool:
    if asked and not ctx.resilient_parsing:
        from ipod_cli.results.report import require_report_extra

        require_report_extra()
    return asked


FACTORS, OUTPUT, PREPARING, READING, RUNNING = "Factors", "Output", "Preparing", "Reading", "Running"

factor_options = together(
    option(
        FACTORS,
        "--criterion",
        type=one_of(Criterion),
        metavar="NAME",
        help=f"How K is chosen: {', '.join(get_args(Criterion))}. By default fit, or ratio under --plain.",
    ),
    option(FACTORS, "--max-k", type=int, metavar="N", help="The largest K to consider."),
)

force_option = option(
    OUTPUT,
    "--force",
    is_flag=True,
    help="Overwrite files in DIR that are not from an earlier result. Never an input.",
)
report_option = option(
    OUTPUT,
    "--report",
    is_flag=True,
    callback=_require_report_extra,
    help="Add report.html, which opens offline, to DIR. Needs the report extra.",
)
format_option = option(
    OUTPUT,
    "--format",
    type=one_of(Format),
    default="csv",
    help="The format of the tables in DIR. By default csv.",
)
seed_option = option(
    RUNNING,
    "--seed",
    type=int,
    default=0,
    metavar="N",
    help="The seed of all random draws. By default 0.",
)
quiet_option = option(
    RUNNING, "-q", "--quiet", is_flag=True, help="Leave only warnings and errors on standard error."
)


def folder_options(help: str, required: bool = False) -> Decorator:
    """`-o DIR`, as `output`, and `--force`."""
    folder = click.Path(file_okay=False, path_type=Path)
    return together(
        option(OUTPUT, "-o", "--output", type=folder, metavar="DIR", required=required, help=help),
        force_option,
    )


batch_options = together(
    click.argument("sources", metavar="DATA...", nargs=-1, required=True, type=DATA),
    option(
        OUTPUT,
        "--group-by",
        metavar="COLUMN",
        help="One result for each value of this column, in a subfolder.",
    ),
    option(OUTPUT, "--batch", is_flag=True, help="Use a subfolder even for one input, as a glob may give."),
)

input_options = together(
    option(
        PREPARING,
        "--columns",
        multiple=True,
        metavar="PATTERNS",
        help="Keep these variables: names or wildcards, separated by commas.",
    ),
    option(PREPARING, "--exclude", multiple=True, metavar="PATTERNS", help="Leave out these variables."),
    option(
        PREPARING,
        "--min-prevalence",
        type=float,
        metavar="X",
        help="Keep the variables that are off their commonest value in this share, or number, of rows.",
    ),
    option(
        PREPARING,
        "--transform",
        multiple=True,
        metavar="NAMES",
        help=f"Applied in order, separated by commas: {', '.join(TRANSFORMS)}.",
    ),
    option(PREPARING, "--last", type=int, metavar="N", help="Keep the last N rows, after the transforms."),
    option(PREPARING, "--top", type=int, metavar="N", help="Keep the N variables of largest variance."),
    option(
        PREPARING,
        "--missing",
        type=one_of(Missing),
        default="fill",
        metavar="RULE",
        help="What to do about gaps: fill (the default), error, drop-rows or drop-columns.",
    ),
    option(
        PREPARING,
        "--covariates",
        multiple=True,
        metavar="COLUMNS|FILE",
        type=click.Path(readable=False),
        help="Known drivers to regress out, such as a market return or a batch.",
    ),
    option(
        PREPARING,
        "--no-standardize",
        "standardize",
        is_flag=True,
        callback=_negated,
        help="Work on the covariance matrix, where units matter, and not on the correlations.",
    ),
    option(READING, "--header/--no-header", default=None, help="Whether the first row holds names."),
    option(
        READING,
        "--row-labels/--no-row-labels",
        default=None,
        help="Whether the first column labels the rows.",
    ),
    option(READING, "--transpose/--no-transpose", default=None, help="Whether the variables are in rows."),
    option(
        READING, "--table", type=int, metavar="N", help="Which of several stacked tables or sheets to read."
    ),
    option(
        READING,
        "--na-value",
        "na_values",
        multiple=True,
        metavar="CODE",
        help="A further code for a missing value. May be repeated.",
    ),
    option(
        READING,
        "--long",
        metavar="ROW,NAME,VALUE",
        help="The columns of a table with one value on each line.",
    ),
    option(
        READING,
        "--covariance",
        type=int,
        metavar="N",
        help="The input is a covariance or correlation matrix of N observations.",
    ),
    option(READING, "--delimiter", metavar="CHARACTER", help=r"What separates the fields; \t is a tab."),
    option(READING, "--decimal", type=one_of(DecimalMark), help="The decimal mark."),
    option(READING, "--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."),
    option(READING, "--encoding", metavar="NAME", help="The encoding of a text file, such as cp1251."),
    option(
        RUNNING,
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="The number of threads. By default every usable core.",
    ),
    option(
        RUNNING, "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler. Needs the cluster extra."
    ),
    seed_option,
    quiet_option,
    option(
        RUNNING,
        "--strict",
        is_flag=True,
        help="Make any dropped column, filled cell or other warning an error.",
    ),
)
"""Those of every command that reads data: `InputOptions` but `group_by`, `standardize`, and `Session`'s."""


fit_options = together(
    option(
        FACTORS,
        "--k",
        type=NumberOr(int, auto=None),
        metavar="auto|N",
        help="The number of factors, K. By default auto.",
    ),
    factor_options,
    click.option("--plain", is_flag=True, help="The estimator as published: no refit and no blend."),
    click.option(
        "--no-blend",
        "blend",
        is_flag=True,
        callback=_negated,
        help="Report the pure model, not its blend with a shrinkage estimate.",
    ),
    click.option(
        "--stability",
        type=int,
        default=0,
        metavar="N",
        help="Refit on N subsamples, and add each edge's selection frequency to the edge list.",
    ),
    folder_options("Write the result to this folder, replacing an earlier one."),
    format_option,
    option(
        OUTPUT,
        "--print",
        type=click.Choice(["edges", "precision", "summary"]),
        metavar="WHAT",
        help="Send edges or precision (as CSV), or summary (as JSON), to standard output.",
    ),
    option(
        OUTPUT,
        "--dense",
        is_flag=True,
        help=f"Add the full matrix to DIR even above {DENSE_LIMIT:,} variables.",
    ),
    option(OUTPUT, "--graphml", is_flag=True, help="Add network.graphml to DIR."),
    report_option,
    option(
        OUTPUT,
        "--groups",
        type=FILE,
        help="Two columns, a variable and its group, to colour the report's network.",
    ),
    batch_options,
    input_options,
)
"""Those of `ipod` and `tilt`."""


def require_output(values: dict[str, Any], *flags: str) -> None:
    """Refuse flags that add a file to the result folder when there is none."""
    for flag in flags:
        if values[flag] and values["output"] is None:
            raise click.UsageError(f"--{flag} adds a file to the result folder: give -o DIR.")
