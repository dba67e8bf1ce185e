"""Fill a template, and put all that the page needs inside it."""

import os
import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ipod_cli.data.notes import counted
from ipod_cli.errors import MissingExtraError
from ipod_cli.results.manifest import plain

_LIBRARIES = ("jinja2", "networkx", "plotly")


def require_report_extra() -> None:
    """Raise MissingExtraError unless a report can be written. Quick enough to call before any work."""
    if not all(map(find_spec, _LIBRARIES)):
        raise MissingExtraError("--report", "report")


def render(template: str, path: str | os.PathLike[str], **context: Any) -> None:
    import jinja2
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"counted": counted, "figure": _figure, "plain": plain}
    environment.globals |= {
        "static": lambda name: Markup((files(__package__) / "static" / name).read_text("utf-8")),
        "plotly_js": lambda: Markup(get_plotlyjs()),
    }
    page = environment.get_template(template).render(context)
    Path(path).write_bytes(page.encode(errors="backslashreplace"))  # A file's name may not be valid Unicode.


def _figure(number: float | None, style: str = ",") -> str:
    """A number in a style of `format`, with a true minus sign. A dash for None."""
    return "–" if number is None else re.sub("^-", "−", format(number, style))
