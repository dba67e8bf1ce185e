from dataclasses import replace

import igraph
import networkx as nx
import numpy as np
import pytest

from ipod_cli.results.export.graphml import write_graphml
from tests.report.examples import AWKWARD, chain, linked, numbered


def read_networkx(path):
    graph = nx.read_graphml(path)
    graph = nx.relabel_nodes(graph, dict(graph.nodes(data="name")))
    assert not graph.is_directed()
    return dict(graph.nodes(data=True)), {frozenset(ends): data for *ends, data in graph.edges(data=True)}


def read_igraph(path):
    graph = igraph.Graph.Read_GraphML(str(path))
    assert not graph.is_directed()
    nodes = {node["name"]: node.attributes() for node in graph.vs}
    return nodes, {frozenset(graph.vs[edge.tuple]["name"]): edge.attributes() for edge in graph.es}


@pytest.fixture(params=[read_networkx, read_igraph])
def round_trip(request, tmp_path):
    def round_trip(result):
        write_graphml(result, tmp_path / "network.graphml")
        return request.param(tmp_path / "network.graphml")

    return round_trip


def test_names_signs_and_weights_read_back_exactly(round_trip):
    result = chain(AWKWARD, k=2, diagonal=np.linspace(1, 3, len(AWKWARD)))
    result = replace(result, stability=abs(result.residual_precision))
    nodes, edges = round_trip(result)
    assert list(nodes) == AWKWARD
    assert len(edges) == len(AWKWARD) - 1
    for row in result.edges.itertuples():
        edge = edges[frozenset((row.source, row.target))]
        assert edge["sign"] * edge["weight"] == edge["partial_correlation"] == row.partial_correlation
        assert edge["weight"] > 0
        assert (edge["residual_precision"], edge["stability"]) == (row.residual_precision, row.stability)
    for name, row in result.variables.iterrows():
        assert row.to_dict().items() <= nodes[name].items()


def test_characters_that_xml_forbids_are_spelled_out_and_names_stay_distinct(round_trip):
    nodes, edges = round_trip(chain(["a\x01", r"a\x01", "b\udc80\uffff"]))
    assert list(nodes) == [r"a\x01_", r"a\x01", r"b\udc80\uffff"]
    assert len(edges) == 2


def test_an_undefined_partial_correlation_keeps_its_sign_and_has_no_weight(round_trip):
    (edge,) = round_trip(linked("ab", {(0, 1): -0.5}, diagonal=[1, -1]))[1].values()
    assert (edge["sign"], edge["residual_precision"]) == (-1, 0.5)
    assert np.isnan(edge.get("weight", np.nan))


def test_variables_without_edges_are_nodes(round_trip):
    nodes, edges = round_trip(linked("ab", {}))
    assert (list(nodes), edges) == (["a", "b"], {})


def test_annotations_do_not_displace_names(round_trip):
    nodes, _ = round_trip(chain("ab", annotations={"name": ["x<", "y"], "id": ["1", "2"], "a&b": ["p", "q"]}))
    assert [nodes["a"][title] for title in ("name", "input_name", "input_id")] == ["a", "x<", "1"]
    assert "p" in nodes["a"].values()


def test_a_hundred_thousand_nodes(tmp_path):
    write_graphml(chain(numbered(100_000)), tmp_path / "network.graphml")
    graph = igraph.Graph.Read_GraphML(str(tmp_path / "network.graphml"))
    assert (graph.vcount(), graph.ecount()) == (100_000, 99_999)


def test_ids_are_name_tokens_and_the_names_themselves_where_they_can_be(tmp_path):
    kept = ["GLY1", "1007_s_at", "HLA-DRB1", "BRK.B", "chr1:100", "Société", "β2", "東京", "a_x0020_b"]
    changed = {"a b": "a_x0020_b_", "S&P": "S_x0026_P", "x/y": "x_x002F_y", "€": "_x20AC_", "\t": "_x0009_"}
    write_graphml(chain([*kept, *changed]), tmp_path / "network.graphml")
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert {name: node for node, name in graph.nodes(data="name")} == {name: name for name in kept} | changed
