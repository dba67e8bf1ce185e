"""Short labels: long names lose the words that they share, and keep those that tell them apart."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

IN_FIGURES, IN_LISTS = 28, 64
"""The most letters in a label."""
_TELLING = 12
"""A shorter label, such as a bare number, keeps some of the shared words around it."""
_WORD = re.compile(r"[^\W_]{1,20}[\W_]{0,3}|.", re.DOTALL)
"""With the marks after it. Text without spaces is cut into pieces."""
_PHRASE = 3
"""Names share a word only if they share this many in a row. Otherwise every "the" would go."""


def short_labels(names: Sequence[str], longest: int = IN_FIGURES) -> list[str]:
    """One for each name. Labels that would still be equal are numbered."""
    if all(len(name) <= longest for name in names):
        return list(names)
    words = [_WORD.findall(name) for name in names]
    uses = Counter(phrase for each in words for phrase in set(_phrases(each)))
    labels = [_shortened(each, uses, longest) for each in words]
    repeats = Counter(labels)
    return [
        label if label == name or repeats[label] == 1 else f"{label} #{number}"
        for number, (name, label) in enumerate(zip(names, labels, strict=True), 1)
    ]


def _phrases(words: list[str]) -> list[tuple[str, ...]]:
    """The one that starts at each word, as far as there are enough."""
    return [tuple(words[start : start + _PHRASE]) for start in range(max(len(words) - _PHRASE, 0) + 1)]


def _shortened(words: list[str], uses: Counter[tuple[str, ...]], longest: int) -> str:
    """Keep the least shared words, and then those nearest to them."""
    if sum(map(len, words)) <= longest:
        return "".join(words)
    counts = [uses[phrase] for phrase in _phrases(words)]
    shared = [max(counts[max(j - _PHRASE + 1, 0) : j + 1]) for j in range(len(words))]
    rarest = shared.index(min(shared))
    kept: set[int] = set()
    for j in sorted(range(len(words)), key=lambda j: (shared[j], abs(j - rarest))):
        is_filler = shared[j] == max(shared) > min(shared) and len(_joined(words, kept)) >= _TELLING
        if is_filler or len(_joined(words, kept | {j})) > longest:
            break
        kept.add(j)
    return _joined(words, kept)


def _joined(words: list[str], kept: set[int]) -> str:
    runs = groupby(range(len(words)), kept.__contains__)
    return "".join("".join(words[j] for j in run).rstrip(" ([,;") if keep else "…" for keep, run in runs)
