"""Answers that are given in words, such as "Strongly agree", become ordered numbers."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ipod_cli.arrays import Floats
from ipod_cli.data.formats.cells import PLAIN
from ipod_cli.data.formats.frame import Frame, answer_values, known
from ipod_cli.data.names import is_wanted
from ipod_cli.data.notes import first_few, inform
from ipod_cli.data.table.reshaping import encode
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_MOST_LEVELS, _LEAST_ITEMS = 20, 3


def with_answers(frame: Frame, options: InputOptions) -> Frame:
    """By the file's own order of the levels, by --levels, or by a known scale."""
    wanted = is_wanted(frame.names, options) & ~known(frame.names, "survey", "beside_survey")
    found: dict[int, Floats] = {}
    unknown: Counter[tuple[str, ...]] = Counter()
    for column, cells in frame.text.items():
        if not wanted[column] or column == frame.label_column or (options.row_labels and not column):
            continue
        codes, levels = encode(cells)
        if len(levels) > _MOST_LEVELS:
            continue
        words = _answers(levels, options)
        if order := frame.orders.get(column):
            values: dict[str, float] | None = {word: place for place, word in enumerate(order, 1)}
        else:
            values = answer_values(words, options)
        if values:
            found[column] = np.array([*(values.get(word, np.nan) for word in levels.to_pylist()), np.nan])[
                codes
            ]
        elif column not in frame.strays and 1 < len(words) <= len(cells) / 4:
            unknown[tuple(sorted(words))] += 1
    # Items share their scale, whereas other columns of text each have their own words.
    for shared, count in unknown.most_common(1):
        if count >= _LEAST_ITEMS and count > frame.values.shape[1] + len(found):
            raise InputError(
                f"{count:,} columns hold the answers {first_few(shared, 9)}, whose order is not known: "
                "give --levels with all of them, lowest first, or --exclude those columns"
            )
    if not found:
        return frame
    names = [frame.names[column] for column in found]
    return replace(
        frame.with_numbers(found),
        description=replace(frame.description, ordinal=frame.description.ordinal.union(names)),
        notes=(*frame.notes, inform("worded_answers", "read the words as ordered answers in", names)),
    )


def _answers(levels: pa.Array, options: InputOptions) -> list[str]:
    """Those that are neither a gap nor a refusal to answer."""
    words, given = levels.to_pylist(), {level.casefold() for level in options.levels}
    return [
        word
        for word, is_refusal in zip(words, known(words, "no_answer"), strict=True)
        if word.casefold() in given or not (is_refusal or word in (*PLAIN.gaps, *options.na_values))
    ]
