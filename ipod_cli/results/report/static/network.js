// One picture of a view of the network, as plotly's traces and layout.
"use strict";

const EDGE_WIDTHS = 6;
const LEGEND_ENTRY = { width: 230, height: 20 };

class Picture {
  /** `column` holds this picture's partial correlations. */
  constructor(view, column, camera, width) {
    Object.assign(this, { view, column, width, height: pictureHeight(width) });
    this.edges = view.edgesIn(column);
    this.linked = new Set(this.edges.flatMap(({ ends }) => ends));
    this.ranges = camera.ranges([width, this.height]);
    const inSight = (point) =>
      this.ranges.every(([low, high], axis) => low <= point[axis] && point[axis] <= high);
    const crowd = [...view.positions.values()].filter(inSight).length;
    /** From 1 for a few dozen nodes in sight down to about a half for hundreds, and less in a small picture. */
    this.roominess = Math.min(1, ((width / 115) ** 2 / crowd) ** 0.28);
  }

  plot(saving) {
    const traces = [...this.edgeTraces(), this.rings(), this.dots(), this.labels()];
    const keys = saving ? legendKeys(this.view) : []; // On the page, the legend is made of buttons.
    const legendRows = Math.ceil(keys.length / Math.floor(this.width / LEGEND_ENTRY.width));
    const below = saving ? (legendRows + 1) * LEGEND_ENTRY.height : 0;
    const [xaxis, yaxis] = this.ranges.map((range) => ({ visible: false, range: [...range] }));
    const layout = {
      height: this.height + below,
      margin: { l: 0, r: 0, t: 0, b: below, autoexpand: false },
      xaxis,
      yaxis,
      dragmode: "pan",
      showlegend: saving,
      legend: { orientation: "h", y: 0, yanchor: "top", maxheight: 1, entrywidth: LEGEND_ENTRY.width - 50 },
    };
    return {
      data: [...traces.map((trace) => ({ ...trace, showlegend: false })), ...keys.map(legendTrace)],
      layout,
    };
  }

  edgeTraces() {
    const { view, edges } = this;
    const bright = edges.filter((edge) => view.isPicked(edge));
    const [marked, others] = [true, false].map((marked) => bright.filter((edge) => edge.marked === marked));
    const usual = (width) => (graph.hasMarks ? 0.6 : 1) * (0.3 + (0.5 * width) / EDGE_WIDTHS);
    return [
      this.lines(view.focus ? edges : [], { color: theme.rule, width: 1 }),
      ...this.styledLines(others, (width) => (width && !view.focus ? usual(width) : 0.85)),
      this.lines(marked, { color: theme.marked, width: 4 + 8 * this.roominess }),
      ...this.styledLines(marked, () => 1),
    ].filter(({ x }) => x.length);
  }

  /** A trace has one line style, so edges are binned by sign and width. Bin 0 has no partial correlation. */
  styledLines(edges, opacity) {
    const { column } = this;
    const bin = (value) =>
      value === null
        ? 0
        : clamp(Math.ceil((EDGE_WIDTHS * Math.abs(value)) / graph.strongest), 1, EDGE_WIDTHS);
    return Array.from({ length: EDGE_WIDTHS + 1 }).flatMap((_, width) =>
      ["positive", "negative"].map((sign) =>
        this.lines(
          edges.filter((edge) => bin(edge[column]) === width && edgeSign(edge, column) === sign),
          { color: theme[sign], width: this.roominess * (0.8 + 0.55 * width), dash: width ? "solid" : "dot" },
          opacity(width),
        ),
      ),
    );
  }

  /** Many edges in one trace: a null lifts the pen. */
  lines(edges, line, opacity = 1) {
    const along = (axis) =>
      edges.flatMap(({ ends }) => [...ends.map((end) => this.view.positions.get(end)[axis]), null]);
    return { mode: "lines", x: along(0), y: along(1), line, opacity, hoverinfo: "skip" };
  }

  rings() {
    const { unfinished } = this.view;
    const { color, symbol } = RING_KEY;
    const size = unfinished.map((node) => this.diameter(node) + 3);
    return { ...this.markers(unfinished, { color, symbol, size, line: { width: 0.7 } }), hoverinfo: "skip" };
  }

  dots() {
    const { nodes, focus } = this.view;
    const outlined = nodes.map((node) => (focus ? focus.has(node) : node.differences));
    const marker = {
      color: nodes.map((node) => keyOf(node).color),
      symbol: nodes.map((node) => keyOf(node).symbol),
      line: {
        color: outlined.map((is) => (is ? theme.ink : "white")),
        width: outlined.map((is) => (is ? 1.5 : 0.6)),
      },
    };
    return { ...this.markers(nodes, marker), hovertext: nodes.map(describe), hoverinfo: "text" };
  }

  /** The names that fit at this zoom. */
  labels() {
    const { view } = this;
    const [[left, right], [bottom]] = this.ranges;
    const scale = this.width / (right - left);
    const headings = view.headings();
    const nodes = [...view.named].map((variable) => ({
      variable,
      label: variable.label,
      x: scale * (view.positions.get(variable)[0] - left),
      y: scale * (view.positions.get(variable)[1] - bottom),
      radius: this.diameter(variable) / 2,
      headings: headings.get(variable),
    }));
    const size = nodes.length > this.width / 9 ? 10 : 12;
    const differing = nodes.filter(({ variable }) => variable.differences).length;
    const placed = placeLabels(nodes, view.focus ? 30 : Math.max(differing, nodes.length / 50), this, size);
    const variables = placed.map(([node]) => node.variable);
    return {
      ...this.markers(variables, { opacity: 0 }), // The unseen markers set the names off.
      mode: "markers+text",
      text: variables.map(({ label }) => literal(label)),
      textposition: placed.map(([, side]) => side),
      textfont: {
        size,
        color: variables.map((variable) => (this.opacity(variable) === 1 ? theme.ink : theme.muted)),
        shadow: Array(6).fill("0 0 2px white").join(),
      },
      hoverinfo: "skip",
    };
  }

  markers(nodes, marker) {
    const [x, y] = [0, 1].map((axis) => nodes.map((node) => this.view.positions.get(node)[axis]));
    const size = nodes.map((node) => this.diameter(node));
    const opacity = nodes.map((node) => this.opacity(node));
    return { mode: "markers", x, y, marker: { size, opacity, ...marker } };
  }

  opacity(node) {
    if (this.view.focus) return this.view.lit.has(node) ? 1 : 0.2;
    if (!this.linked.has(node)) return 0.2;
    return graph.hasMarks && !node.differences ? 0.45 : 1;
  }

  diameter(node) {
    return this.roominess * Math.min(26, 8 + 3.5 * Math.sqrt(node.degree));
  }
}

/** It suits the shape of the opening picture, and stays the same for every scene. */
function pictureHeight(width) {
  const [across, up] = extent([...graph.core.positions.values()]).map(([low, high]) => high - low + 1);
  const most = Math.min(720, width, 300 + 45 * Math.sqrt(graph.core.positions.size));
  return Math.round(clamp((width * up) / across + 2 * VIEW_MARGIN, 0.75 * most, most));
}

function describe(variable) {
  const name = wrapped(variable.name).map((line) => `<b>${line}</b>`);
  return [...name, ...wrapped(groupOf(variable)), counted(variable.degree, "edge")].join("<br>");
}
