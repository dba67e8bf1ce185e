"""What a cell of text means: a number, a gap or a word."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.options.data import InputOptions

_BLANKS = ("", ".", "..", "-", "--", "–", "—")
_GAP_WORDS = (
    *("?", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NULL", "null", "None"),
    *("#N/A", "#N/A N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"[,'’ \x{a0}\x{202f}]"
_GROUPED = rf"^[-+]?[1-9]\d{{0,2}}({_THOUSANDS}\d{{3}})+(\.\d*)?(e-2)?$"
_ORNAMENT = r"[-+−$€£¥%'’\s\x{a0}\x{202f}]"
_RESPELLINGS = (
    ("^−", "-"),
    (r"^([-+]?)[$€£¥]\s*|[\s\x{a0}]*[$€£¥]$", r"\1"),
    (r"[\s\x{a0}]*%$", "e-2"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)
_RANGE = r"\d\s*[-+−$€£¥%][^\d]*\d|\d\+$"
"""Such as $0 - $24,999 or 1,50+, which are text and have no say in the decimal mark."""
# <0.01, (3.2), 3.2- and a number with the other decimal mark were all meant as numbers.
_NEARLY_A_NUMBER = r"^([<>≤≥~]=?\s*-?[\d.,]+|\([\d.,]+\)|[\d.,]+-|[-+]?\d*[.,]\d+)$"


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers and gaps."""

    decimal: str
    gaps: tuple[str, ...]
    doubtful: str = ""
    """The pattern of the cells, like 1,234, whose value depends on a mark that no other cell settles."""

    @classmethod
    def of(cls, cells: pa.Array, options: InputOptions, delimiter: str = ",") -> Self:
        # Numeric codes are compared by value, later, so that -999 also matches -999.0.
        words = tuple(code for code in options.na_values if as_number(code) is None)
        decimal, doubtful = (options.decimal, "") if options.decimal else _decimal_mark(cells, delimiter)
        return cls(decimal, _BLANKS + _GAP_WORDS * options.words_may_be_gaps + words, doubtful)

    @classmethod
    def of_typed(cls, cells: Iterable[object], options: InputOptions) -> Self:
        """Where cells have types, only text has a say."""
        return cls.of(pa.array([cell for cell in cells if isinstance(cell, str)], pa.large_string()), options)

    def spell(self, cell: object) -> str:
        """Write a typed cell so that `parse` gives it back."""
        if isinstance(cell, float | np.floating | Decimal):
            return str(cell).removesuffix(".0").replace(".", self.decimal)
        if isinstance(cell, datetime) and cell.time() == time():
            return str(cell.date())
        return str(cell)

    def stray(
        self, cells: pa.Array, values: Floats, words: Mask, name: str, lines: Indices | None = None
    ) -> str | None:
        """A sentence on the first cell that keeps a column from being numeric. None for a column of text."""
        numbers = np.count_nonzero(~np.isnan(values))
        meant = numbers + np.count_nonzero(matches(cells.filter(words), _NEARLY_A_NUMBER))
        if 2 * meant < numbers + words.sum():
            return None
        fault = "is not a number. Correct it, give --na-value if it marks a gap"
        if not words.any() and self.doubtful:
            words = matches(cells, self.doubtful)
            fault = "could have a decimal mark or a thousands separator. Give --decimal '.' or --decimal ','"
        row = int(words.argmax())
        where = f"row {row + 1}{'' if lines is None else f' (line {lines[row]})'}, column {name}"
        return f"{where}: {cells[row].as_py()[:40]!r} {fault}" if words.any() else None

    def parse(self, cells: pa.Array) -> tuple[Floats, Mask]:
        """Each cell's value or NaN, and whether it is a word: neither a number nor a gap."""
        values, words = self._parse(cells)
        return values, words if "NaN" in self.gaps else words | matches(cells, r"(?i)^[-+]?nan$")

    def _parse(self, cells: pa.Array) -> tuple[Floats, Mask]:
        words = np.zeros(len(cells), bool)
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                return _floats(cells), words
        cells = pc.ascii_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(self.gaps, cells.type)), None, cells)
        if self.decimal == ",":
            for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
                cells = pc.replace_substring(cells, old, new)
        with suppress(pa.ArrowInvalid):
            return _floats(cells), words
        odd = ~matches(cells, _NUMBER)
        values = _floats(pc.if_else(odd, None, cells))
        respelt = _respell(cells.filter(odd))
        readable = matches(respelt, _NUMBER)
        values[odd] = _floats(pc.if_else(readable, respelt, None))
        words[odd] = ~readable & respelt.is_valid().to_numpy(zero_copy_only=False)
        return values, words


PLAIN = Notation(".", _BLANKS + _GAP_WORDS)
"""For cells that were kept as text, and turn out to be needed as numbers."""


def holds_identifiers(cells: pa.Array) -> bool:
    """Whether these are strings of digits that would not survive as numbers, like 007."""
    return bool(matches(cells, r"^(0\d+|\d{17,})$").any() and matches(cells, r"^\d+$").all())


def matches(cells: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def as_text(values: Floats) -> pa.Array:
    """Numbers as labels, whole ones in full and without a point."""
    numbers = pa.array(values, from_pandas=True)
    with suppress(pa.ArrowInvalid):
        numbers = numbers.cast(pa.int64())
    return numbers.cast(pa.string())


def _floats(cells: pa.Array) -> Floats:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _respell(cells: pa.Array) -> pa.Array:
    for pattern, replacement in _RESPELLINGS:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return pc.if_else(matches(cells, _GROUPED), pc.replace_substring_regex(cells, _THOUSANDS, ""), cells)


def _decimal_mark(cells: pa.Array, delimiter: str) -> tuple[str, str]:
    """The mark that most cells call for, and `Notation.doubtful`. A cell like 1,234 calls for neither."""
    cells = cells.take(np.arange(0, len(cells), len(cells) // 200_000 * 2 + 1))
    cells = cells.filter(~matches(cells, _RANGE))
    cells = pc.replace_substring_regex(cells, rf"{_ORNAMENT}|[eE][-+]?\d+$", "")
    votes = {}
    for mark, other in ((".", ","), (",", ".")):
        plain = matches(cells, rf"^(\d+([{other}]\d{{3}})*)?[{mark}]\d+$|^\d{{1,3}}([{other}]\d{{3}}){{2,}}$")
        votes[mark] = np.count_nonzero(plain & ~matches(cells, rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}$"))
    # Semicolons come from the countries that write a thousand as 1.000.
    doubtful = rf"^{_ORNAMENT}*[1-9]\d{{0,2}}[{',.' if delimiter == ';' else ','}]\d{{3}}{_ORNAMENT}*$"
    return max(votes, key=votes.__getitem__), "" if any(votes.values()) else doubtful
