"""What a cell of text means: a number, a gap or a word."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Mask
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_GAPS = (
    *("", ".", "..", "-", "--", "–", "—", "?"),
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NULL", "null", "None"),
    *("#N/A", "#N/A N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"[,'’ \x{a0}\x{202f}]"
_GROUPED = rf"^[-+]?[1-9]\d{{0,2}}({_THOUSANDS}\d{{3}})+(\.\d*)?(e-2)?$"
_RESPELLINGS = (
    ("^−", "-"),
    (r"^([-+]?)[$€£¥]\s*|[\s\x{a0}]*[$€£¥]$", r"\1"),
    (r"[\s\x{a0}]*%$", "e-2"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)
# <0.01, (3.2), 3.2- and a number with the other decimal mark were all meant as numbers.
_NEARLY_A_NUMBER = r"^([<>≤≥~]=?\s*-?[\d.,]+|\([\d.,]+\)|[\d.,]+-|[-+]?\d*[.,]\d+)$"


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers and gaps."""

    decimal: str
    gaps: tuple[str, ...]

    @classmethod
    def of(cls, cells: pa.Array, options: InputOptions, delimiter: str = ",") -> Self:
        # Numeric codes are compared by value, later, so that -999 also matches -999.0.
        words = tuple(code for code in options.na_values if as_number(code) is None)
        return cls(options.decimal or _decimal_mark(cells, delimiter), _GAPS + words)

    def parse(self, cells: pa.Array) -> tuple[Floats, Mask]:
        """Each cell's value or NaN, and whether it is a word: neither a number nor a gap."""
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


def first_stray(cells: pa.Array, values: Floats, words: Mask) -> int | None:
    """The position of the first word in a column that was meant to be numeric. None in a text column."""
    numbers = np.count_nonzero(~np.isnan(values))
    meant = numbers + np.count_nonzero(matches(cells.filter(words), _NEARLY_A_NUMBER))
    return int(words.argmax()) if words.any() and 2 * meant >= numbers + words.sum() else None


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


def _decimal_mark(cells: pa.Array, delimiter: str) -> str:
    """The mark that most cells call for. A cell like 1,234 calls for neither."""
    cells = cells.take(np.arange(0, len(cells), len(cells) // 200_000 * 2 + 1))
    cells = pc.replace_substring_regex(cells, r"[-+−$€£¥%'’\s\x{a0}\x{202f}]|[eE][-+]?\d+$", "")
    votes, doubtful = {}, {}
    for mark, other in ((".", ","), (",", ".")):
        doubtful[mark] = matches(cells, rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        plain = matches(cells, rf"^(\d+([{other}]\d{{3}})*)?[{mark}]\d+$|^\d{{1,3}}([{other}]\d{{3}}){{2,}}$")
        votes[mark] = np.count_nonzero(plain & ~doubtful[mark])
    # Semicolons come from the countries that write a thousand as 1.000.
    unsure = doubtful[","] | (doubtful["."] & (delimiter == ";"))
    if not any(votes.values()) and unsure.any():
        raise InputError(
            f"{cells[int(unsure.argmax())]} could have a decimal mark or a thousands separator: "
            "give --decimal . or --decimal ,"
        )
    return max(votes, key=votes.__getitem__)
