"""The network as GraphML, for networkx, igraph, Gephi and Cytoscape.

The lines are streamed as text: a graph library would be another dependency, and would hold the whole tree.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from math import isfinite
from pathlib import Path
from xml.parsers import expat

import numpy as np

from ipod_cli.results.export.sheet import Columns, holds_numbers
from ipod_cli.results.export.tables import edges_sheet, variables_sheet
from ipod_cli.results.result import Result

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""XML 1.0 has no way to write these, not even as character references."""
# Parsers turn literal tabs and line ends in an attribute into spaces.
_REFERENCES = str.maketrans({character: f"&#{ord(character)};" for character in '&<>"\t\n\r'})


def write_graphml(result: Result, path: str | os.PathLike[str]) -> None:
    """Write every variable as a node and every edge, with the columns of variables.csv and edges.csv.

    An edge also has a `sign` and a `weight`, the size of its partial correlation.
    """
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(_lines(result))


def _lines(result: Result) -> Iterator[str]:
    network, names = result.network, _respelled(result.names, _spelled_out)
    ids = np.array(_respelled(result.names, _token), dtype=object)
    of_nodes, of_edges = _node_attributes(result, names), _edge_attributes(result)

    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    yield from _keys("node", of_nodes)
    yield from _keys("edge", of_edges)
    yield '<graph edgedefault="undirected">\n'
    for node, data in zip(ids, _data("node", of_nodes), strict=True):
        yield f'<node id="{node}">{data}</node>\n'
    ends = ids[network.source], ids[network.target]
    for source, target, data in zip(*ends, _data("edge", of_edges), strict=True):
        yield f'<edge source="{source}" target="{target}">{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _node_attributes(result: Result, names: list[str]) -> dict[str, Columns]:
    attributes: dict[str, Columns] = {"name": names}
    _, *columns = variables_sheet(result).to_dict().items()
    for title, column in columns:
        while title in (*attributes, "id"):  # igraph keeps the node's id under that title.
            title = f"input_{title}"
        attributes[title] = column
    return attributes


def _edge_attributes(result: Result) -> dict[str, Columns]:
    network = result.network
    _, _, *columns = edges_sheet(result).to_dict().items()
    return {
        # Layouts and community searches take `weight` by default, and need it positive.
        "weight": np.abs(network.partial_correlation),
        "sign": -np.sign(network.residual_precision).astype(int),
        **dict(columns),
    }


def _keys(owner: str, attributes: Mapping[str, Columns]) -> Iterator[str]:
    for number, (title, column) in enumerate(attributes.items()):
        kind = "string"
        if holds_numbers(column):
            kind = "double" if np.asarray(column).dtype.kind == "f" else "int"
        key = f"{owner[0]}{number}"
        yield f'<key id="{key}" for="{owner}" attr.name="{_escaped(title)}" attr.type="{kind}"/>\n'


def _data(owner: str, attributes: Mapping[str, Columns]) -> Iterable[str]:
    """The <data> elements of each node or edge. A number that is not finite is left out."""
    elements = (
        [f'<data key="{owner[0]}{number}">{text}</data>' if text else "" for text in _texts(column)]
        for number, column in enumerate(attributes.values())
    )
    return map("".join, zip(*elements, strict=True))


def _texts(column: Columns) -> Iterable[str]:
    if holds_numbers(column):
        return (repr(number) if isfinite(number) else "" for number in np.asarray(column).tolist())
    return map(_escaped, column)


def _respelled(names: Sequence[str], spell: Callable[[str], str]) -> list[str]:
    """Each name as `spell` has it, and still unlike every other."""
    taken, writable = set(names), []
    for name in names:
        spelled = spell(name)
        while spelled != name and spelled in taken:
            spelled += "_"
        taken.add(spelled)
        writable.append(spelled)
    return writable


def _token(name: str) -> str:
    """An NMTOKEN, as an id must be. A space becomes `_x0020_`, the usual escape in XML names."""
    return "".join(letter if _fits_token(letter) else f"_x{ord(letter):04X}_" for letter in name) or "_"


@cache
def _fits_token(letter: str) -> bool:
    """The parser knows the long list of letters that GraphML's schema allows."""
    try:
        return bool(expat.ParserCreate().Parse(f"<a{letter}b></a{letter}b>", True))
    except expat.ExpatError, UnicodeEncodeError:
        return False


def _spelled_out(text: str) -> str:
    r"""With each forbidden character as Python writes it, such as `\x1b`."""
    return _FORBIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _escaped(text: str) -> str:
    return _spelled_out(text).translate(_REFERENCES)
