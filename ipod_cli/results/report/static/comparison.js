// One dot plot of the methods for each figure of merit.
"use strict";

const AXIS_TITLES = {
  entropy_loss: "Entropy loss (lower is better)",
  f1: "F1 of the edges (higher is better)",
  held_out_nll: "Held-out loss above the best (lower is better)",
  min_variance_risk: "Held-out standard deviation (lower is better)",
};

/** Where the axis ends, so that a method that is far off does not squeeze the others into one spot. */
function cutOff(values) {
  const sorted = [...values].sort((a, b) => a - b);
  const [least, median] = [sorted[0], sorted[Math.floor(sorted.length / 2)]];
  return median > least ? sorted.findLast((value) => value - least <= 5 * (median - least)) : sorted.at(-1);
}

function drawPanel(name, methods) {
  const points = methods.map((point, row) => ({ ...point, row })).filter(({ value }) => value !== null);
  const values = points.map(({ value }) => value);
  const best = name === "f1" ? Math.max(...values) : Math.min(...values);
  const limit = name === "f1" ? best : cutOff(values);
  const [near, far] = [
    points.filter(({ value }) => value <= limit),
    points.filter(({ value }) => value > limit),
  ];
  const low = Math.min(...near.map(({ value, error }) => value - error));
  const high = Math.max(...near.map(({ value, error }) => value + error));
  const padding = 0.06 * (high - low || Math.abs(high) || 1);

  const dots = {
    mode: "markers",
    x: near.map(({ value }) => value),
    y: near.map(({ row }) => row),
    error_x: { array: near.map(({ error }) => error), color: theme.muted, thickness: 1.2, width: 3 },
    marker: { size: 9, color: near.map(({ value }) => (value === best ? theme.positive : theme.muted)) },
    hoverinfo: "skip",
  };
  const arrows = {
    mode: "markers",
    x: far.map(() => high + 2 * padding),
    y: far.map(({ row }) => row),
    marker: { size: 10, symbol: "triangle-right", color: theme.negative },
    hoverinfo: "skip",
  };
  const figures = methods.map(({ value }, row) => ({
    text:
      value === null
        ? "–"
        : value.toLocaleString("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }),
    x: 1,
    xref: "paper",
    xanchor: "left",
    xshift: 6,
    y: row,
    showarrow: false,
  }));
  draw(name, [dots, arrows], {
    height: 80 + 26 * methods.length,
    margin: { r: 76 },
    annotations: figures,
    xaxis: { title: { text: AXIS_TITLES[name] }, range: [low - padding, high + 3 * padding] },
    yaxis: {
      ...namedAxis(
        methods.map(({ method }) => method),
        24,
      ),
      range: [methods.length - 0.5, -0.5],
      showgrid: true,
      ticklabelstandoff: 6,
    },
  });
}

for (const [name, methods] of Object.entries(embedded("comparison"))) drawPanel(name, methods);
