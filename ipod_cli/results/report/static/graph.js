// The variables and edges, as the network, the heat map and the table share them.
"use strict";

const graph = (() => {
  const data = embedded("graph");
  const variables = data.names.map((name, j) => ({
    name,
    lowered: name.toLowerCase(),
    degree: data.degree[j],
    group: data.membership[j],
    edges: [],
    position: null, // Stays null unless the variable is drawn.
  }));
  data.drawnVariables.forEach((j, row) => (variables[j].position = data.positions[row]));

  const edges = data.source.map((source, e) => ({
    rank: e + 1,
    ends: [variables[source], variables[data.target[e]]],
    partial: data.partial[e],
    strength: Math.abs(data.partial[e] ?? 0),
    precision: data.precision[e],
    sign: data.precision[e] < 0 ? "positive" : "negative",
    stability: data.stability?.[e],
  }));
  for (const edge of edges) for (const end of edge.ends) end.edges.push(edge);

  return { variables, edges, groups: data.groups, drawnEdges: edges.slice(0, data.drawnEdges) };
})();

const groupOf = (variable) => graph.groups[variable.group] ?? "";
const otherEnd = (edge, variable) => edge.ends.find((end) => end !== variable);
const byDegree = (a, b) => b.degree - a.degree;
