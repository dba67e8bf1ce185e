// One dot plot of the methods for each figure of merit.
"use strict";

const AXIS_TITLES = {
  entropy_loss: "Entropy loss (lower is better)",
  f1: "F1 of the edges (higher is better)",
  held_out_nll: "Loss above the best (lower is better)",
  min_variance_risk: "Standard deviation (lower is better)",
};

/** Where the axis ends, so that a method that is far off does not squeeze the others into one spot. */
function cutOff(values) {
  const sorted = [...values].sort((a, b) => a - b);
  const [least, median] = [sorted[0], sorted[Math.floor(sorted.length / 2)]];
  return median > least ? sorted.findLast((value) => value - least <= 5 * (median - least)) : sorted.at(-1);
}

function rankingPlot(name, methods) {
  const points = methods.map((point, row) => ({ ...point, row })).filter(({ value }) => value !== null);
  const best = points.find(({ verdict }) => verdict === "best").value;
  const limit = name === "f1" ? best : cutOff(points.map(({ value }) => value));
  const near = points.filter(({ value, verdict }) => value <= limit || verdict);
  const far = points.filter((point) => !near.includes(point));
  const low = Math.min(...near.map(({ value, error }) => value - error));
  const high = Math.max(...near.map(({ value, error }) => value + error));
  const padding = 0.06 * (high - low || Math.abs(high) || 1);

  // A bar's caps stand above and below its dot, so even the shortest shows.
  const dots = (points, color) => ({
    mode: "markers",
    x: points.map(({ value }) => value),
    y: points.map(({ row }) => row),
    error_x: { array: points.map(({ error }) => error || NaN), color, thickness: 1.2, width: 8 },
    marker: { size: 7, color },
    hoverinfo: "skip",
  });
  const arrows = {
    mode: "markers",
    x: far.map(() => high + 2 * padding),
    y: far.map(({ row }) => row),
    marker: { size: 10, symbol: "triangle-right", color: theme.negative },
    hoverinfo: "skip",
  };
  const digits = { minimumSignificantDigits: 3, maximumSignificantDigits: 3 };
  const figures = methods.map(({ value, verdict }, row) => ({
    text: value === null ? "–" : value.toLocaleString("en", digits) + (verdict && ` <b>${verdict}</b>`),
    font: { color: verdict ? theme.positive : theme.ink },
    x: 1,
    xref: "paper",
    xanchor: "left",
    xshift: 6,
    y: row,
    showarrow: false,
  }));
  const layout = {
    height: 80 + 26 * methods.length,
    margin: { r: 110 },
    annotations: figures,
    shapes: [
      { type: "line", x0: best, x1: best, y0: 0, y1: 1, yref: "paper", line: { width: 1, dash: "dot" } },
    ],
    xaxis: {
      title: { text: AXIS_TITLES[name] },
      range: [low - padding, high + 3 * padding],
      zeroline: false,
    },
    yaxis: {
      ...namedAxis(methods.map(({ label }) => label)),
      range: [methods.length - 0.5, -0.5],
      showgrid: true,
      ticklabelstandoff: 6,
    },
  };
  const [leading, behind] = [near.filter(({ verdict }) => verdict), near.filter(({ verdict }) => !verdict)];
  return { data: [dots(leading, theme.positive), dots(behind, theme.muted), arrows], layout };
}

for (const [name, methods] of Object.entries(embedded("comparison"))) {
  new Figure(name, () => rankingPlot(name, methods)).draw();
}
