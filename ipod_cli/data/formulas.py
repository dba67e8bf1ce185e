"""Keep spreadsheets from running a name in a CSV file as a formula."""

import re

# A name that already looks guarded is guarded again, which makes the rule invertible.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(name: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run."""
    return f"'{name}" if _FORMULA.match(name) else name


def unguard(text: str) -> str:
    """The inverse of `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
