// The scree plot, and a bar chart of each factor's leading variables.
"use strict";

function screePlot({ eigenvalues, shares }, k, width) {
  const barsPerLabel = (40 * eigenvalues.length) / width;
  let explained = 0;
  const bars = {
    type: "bar",
    x: eigenvalues.map((_, j) => j + 1),
    y: eigenvalues,
    customdata: shares.map((share) => [share, (explained += share)]),
    marker: { color: eigenvalues.map((_, j) => (j < k ? theme.positive : theme.neutral)) },
    texttemplate: eigenvalues.map((_, j) => (j < k && barsPerLabel <= 1.2 ? "%{customdata[0]:.1%}" : "")),
    textposition: "outside",
    constraintext: "none",
    cliponaxis: false,
    hovertemplate:
      "Component %{x}: eigenvalue %{y:.4~g}<br>" +
      "%{customdata[0]:.1%} of the variance, %{customdata[1]:.1%} so far<extra></extra>",
  };
  const cut = { x: k + 0.5, y: 1, yref: "paper" };
  const layout = {
    height: 280,
    margin: { l: 64, b: 52 },
    xaxis: {
      title: { text: "Component" },
      tickangle: 0,
      tick0: 1,
      dtick: Math.ceil(0.7 * barsPerLabel),
    },
    yaxis: { title: { text: "Eigenvalue" }, range: [0, 1.12 * eigenvalues[0]] },
    shapes: [
      { type: "line", x0: cut.x, x1: cut.x, y0: 0, y1: 1, yref: "paper", line: { width: 1, dash: "dot" } },
    ],
    annotations: [{ ...cut, text: `K = ${k}`, xanchor: "left", yanchor: "top", xshift: 4, showarrow: false }],
  };
  return { data: [bars], layout };
}

function loadingsPlot({ names, labels, loadings }) {
  const bars = {
    type: "bar",
    orientation: "h",
    x: loadings,
    y: names.map((_, row) => row),
    marker: { color: loadings.map((loading) => theme[signOf(loading)]) },
    hovertext: names.map((name, row) => `${wrapped(name).join("<br>")}: ${signed(loadings[row])}`),
    hoverinfo: "text",
  };
  const layout = {
    height: 70 + 19 * names.length,
    xaxis: { title: { text: "Loading" } },
    yaxis: { ...namedAxis(labels), autorange: "reversed", ticklabelstandoff: 6 },
  };
  return { data: [bars], layout };
}

{
  const { scree, bars } = embedded("factors");
  if (scree) new Figure("scree", (width) => screePlot(scree, bars.length, width)).draw();
  bars.forEach((factor, j) => new Figure(`factor-${j + 1}`, () => loadingsPlot(factor)).draw());
}
