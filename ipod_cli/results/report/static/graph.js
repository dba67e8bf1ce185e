// The variables and their pairs, as the network, the heat map and the table share them.
"use strict";

const graph = (() => {
  const data = embedded("graph");
  const pictures = Object.keys(data.pictures);
  const variables = data.names.map((name, j) => ({
    name,
    label: data.labels[j],
    title: data.titles[j],
    degree: data.degree[j],
    group: data.membership[j],
    edges: [],
    differences: 0,
  }));

  // A pair's numbers have the names of their columns, and are null where they are undefined.
  const columns = Object.entries(data.columns);
  const pairs = data.source.map((source, row) => {
    const numbers = Object.fromEntries(columns.map(([name, values]) => [name, values[row]]));
    return {
      ...numbers,
      rank: row + 1,
      ends: [variables[source], variables[data.target[row]]],
      strength: Math.max(...pictures.map((column) => Math.abs(numbers[column]))),
      edgeIn: pictures.filter((column) => data.pictures[column][row]),
      marked: row < data.marked,
    };
  });
  const edges = pairs.filter((pair) => pair.edgeIn.length);
  for (const edge of edges) {
    for (const end of edge.ends) {
      end.edges.push(edge);
      end.differences += edge.marked;
    }
  }

  return {
    variables,
    pictures,
    groups: data.groups.map((name, place) => ({
      name,
      label: data.groupLabels[place],
      members: variables.filter(({ group }) => group === place),
    })),
    rows: pairs.slice(0, data.rows),
    strongest: edges.reduce((most, edge) => Math.max(most, edge.strength), 0),
    hasMarks: data.marked > 0,
    /** The opening picture. A scene has the positions of its variables, and its edges. */
    core: {
      positions: new Map(data.drawnVariables.map((j, row) => [variables[j], data.positions[row]])),
      edges: data.drawnEdges.map((row) => pairs[row]),
    },
  };
})();

const groupOf = (variable) => graph.groups[variable.group]?.name ?? "";
const otherEnd = (edge, variable) => edge.ends.find((end) => end !== variable);
const byImportance = (a, b) => b.differences - a.differences || b.degree - a.degree;

/** An undefined partial correlation still has the sign that its entry of the matrix gives it. */
const edgeSign = (edge, column) => signOf(edge[column] ?? -edge.residual_precision);
