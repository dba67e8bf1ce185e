// The picture of the network.
"use strict";

// After Paul Tol's muted scheme, for colour-blind readers. Each further round of it takes another symbol.
const GROUP_COLOURS = [
  "#332288",
  "#ddcc77",
  "#44aa99",
  "#cc6677",
  "#88ccee",
  "#117733",
  "#aa4499",
  "#999933",
  "#882255",
];
const GROUP_SYMBOLS = ["circle", "diamond", "square"];
const COLOURED_GROUPS = GROUP_COLOURS.length * GROUP_SYMBOLS.length;
const EDGE_WIDTHS = 6;

class NetworkPicture {
  plot = byId("network");
  nodes = graph.variables.filter((variable) => variable.position).sort(byDegree);
  /** From 1 for a few dozen nodes down to about a half for a thousand. */
  roominess = Math.min(1, (60 / this.nodes.length) ** 0.28);
  /** The edges to draw, and the variables to pick out (null for all alike), most important first. */
  edges = graph.drawnEdges;
  focus = null;

  /** The handlers get the variable that was clicked, or the number of the group in the legend. */
  async open({ onVariable, onGroup }) {
    await draw("network", this.traces(), this.layout(), { scrollZoom: true, doubleClick: false });
    this.plot.on("plotly_relayout", () => this.label());
    this.plot.on("plotly_click", ({ points: [point] }) => onVariable(this.nodes[point.customdata]));
    this.plot.on("plotly_legenddoubleclick", () => false);
    this.plot.on("plotly_legendclick", ({ data, curveNumber }) => {
      if (data[curveNumber].meta) onGroup(data[curveNumber].meta.group);
      return false; // Or plotly would hide the nodes and leave their edges.
    });
    // A plain wheel should scroll the page. Pinching arrives as a wheel with Ctrl.
    const keepFromPlot = (event) => event.ctrlKey || event.metaKey || event.stopPropagation();
    this.plot.addEventListener("wheel", keepFromPlot, { capture: true, passive: true });
  }

  async show(edges, focus) {
    Object.assign(this, { edges, focus });
    await Plotly.react(this.plot, this.traces(), this.plot.layout);
    await this.label();
  }

  zoom(factor) {
    return this.look(this.ranges().map(([low, high]) => around(low, high, (high - low) / factor)));
  }

  showAll() {
    return this.look(bounds(this.nodes));
  }

  /** Close in on what is picked out, but keep a few dozen nodes around it for bearings. */
  showFocus() {
    const share = Math.sqrt(60 / this.nodes.length);
    if (share >= 1) return this.showAll();
    const least = bounds(this.nodes).map(([low, high]) => share * (high - low));
    return this.look(
      bounds(this.lit).map(([low, high], axis) => around(low, high, Math.max(high - low, least[axis]))),
    );
  }

  look([x, y]) {
    return Plotly.relayout(this.plot, { "xaxis.range": x, "yaxis.range": y });
  }

  ranges() {
    return [this.plot.layout.xaxis.range, this.plot.layout.yaxis.range];
  }

  layout() {
    const [x, y] = bounds(this.nodes);
    return {
      height: Math.min(760, 300 + 45 * Math.sqrt(this.nodes.length)),
      margin: { l: 0, r: 0, t: 0, b: 0 },
      xaxis: { visible: false, range: x },
      yaxis: { visible: false, range: y, scaleanchor: "x" },
      dragmode: "pan",
      showlegend: true,
      legend: { orientation: "h", x: 0.5, xanchor: "center", y: 0, yanchor: "top", itemsizing: "constant" },
    };
  }

  traces() {
    const focus = this.focus && new Set(this.focus);
    const linked = new Set(this.edges.flatMap((edge) => edge.ends));
    const bright = this.edges.filter((edge) => !focus || edge.ends.some((end) => focus.has(end)));
    // The focus, then its neighbours, then the hubs, have first claim on room for a name.
    const lit = new Set([
      ...(focus ?? this.nodes.filter((node) => linked.has(node))),
      ...bright.flatMap((edge) => edge.ends),
    ]);
    this.lit = [...lit].filter((variable) => variable.position);
    return [
      { ...lines(focus ? this.edges : []), line: { color: theme.rule, width: 1 } },
      ...this.edgeTraces(bright),
      ...this.nodeTraces(lit, focus),
      ...this.signKeys(),
      { mode: "markers+text", x: [], y: [], marker: { opacity: 0 }, hoverinfo: "skip", showlegend: false },
    ];
  }

  /** A trace has one line style, so edges are binned by sign and width. Bin 0 has no partial correlation. */
  edgeTraces(edges) {
    const strongest = graph.edges[0].strength;
    const bin = (edge) =>
      edge.partial === null ? 0 : Math.ceil((EDGE_WIDTHS * edge.strength) / strongest) || 1;
    return Array.from({ length: EDGE_WIDTHS + 1 }).flatMap((_, width) =>
      ["positive", "negative"].map((sign) => ({
        ...lines(edges.filter((edge) => edge.sign === sign && bin(edge) === width)),
        line: {
          color: theme[sign],
          width: this.roominess * (0.8 + 0.55 * width),
          dash: width ? "solid" : "dot",
        },
        opacity: width && !this.focus ? 0.3 + (0.5 * width) / EDGE_WIDTHS : 0.85,
      })),
    );
  }

  nodeTraces(lit, focus) {
    const styles = graph.groups.slice(0, COLOURED_GROUPS).map((name, group) => ({
      name: literal(name, 30),
      group,
      color: GROUP_COLOURS[group % GROUP_COLOURS.length],
      symbol: GROUP_SYMBOLS[Math.floor(group / GROUP_COLOURS.length)],
      rows: [],
    }));
    const rest = {
      name: graph.groups.length > COLOURED_GROUPS ? "Other or no group" : "No group",
      color: graph.groups.length ? theme.neutral : "#8395aa",
      rows: [],
    };
    this.nodes.forEach((node, row) => (styles[node.group] ?? rest).rows.push(row));
    return [...styles, rest].map(({ name, group, color, symbol, rows }) => {
      const nodes = rows.map((row) => this.nodes[row]);
      const ringed = nodes.map((node) => focus?.has(node));
      return {
        mode: "markers",
        name,
        meta: group === undefined ? undefined : { group },
        showlegend: graph.groups.length > 0,
        ...coordinates(nodes),
        customdata: rows,
        hovertext: nodes.map(describe),
        hoverinfo: "text",
        marker: {
          color,
          symbol,
          opacity: 1,
          size: nodes.map((node) => this.diameter(node)),
          line: {
            color: ringed.map((ring) => (ring ? theme.ink : "white")),
            width: ringed.map((ring) => (ring ? 1.5 : 0.6)),
          },
        },
        // Unlike an opacity for each node, a selection leaves the legend's colours alone.
        selectedpoints: nodes.flatMap((node, point) => (lit.has(node) ? [point] : [])),
        unselected: { marker: { opacity: 0.18 } },
      };
    });
  }

  signKeys() {
    return Object.entries({ positive: "Positive edge", negative: "Negative edge" }).map(([sign, name]) => ({
      mode: "lines",
      name,
      x: [null],
      y: [null],
      line: { color: theme[sign] },
    }));
  }

  diameter(node) {
    return this.roominess * Math.min(26, 8 + 3.5 * Math.sqrt(node.degree));
  }

  /** Fill the last trace with the names that fit at this zoom. */
  label() {
    const [[left, right], [bottom, top]] = this.ranges();
    const scale = this.plot.clientWidth / (right - left);
    const frame = { width: this.plot.clientWidth, height: scale * (top - bottom) };
    const nodes = this.lit.map((variable) => ({
      ...variable,
      x: scale * (variable.position[0] - left),
      y: scale * (variable.position[1] - bottom),
      radius: this.diameter(variable) / 2,
      headings: headings(variable),
    }));
    const size = this.lit.length > 100 ? 10 : 12;
    const placed = placeLabels(nodes, this.focus ? 30 : Math.floor(nodes.length / 50), frame, size);
    const { x, y } = coordinates(placed.map(([node]) => node));
    const update = {
      x: [x],
      y: [y],
      text: [placed.map(([node]) => literal(node.name, LABEL_LETTERS))],
      textposition: [placed.map(([, side]) => side)],
      textfont: { size, shadow: Array(6).fill("0 0 2px white").join() },
      "marker.size": [placed.map(([node]) => 2 * node.radius)], // The unseen markers set the names off.
    };
    return Plotly.restyle(this.plot, update, this.plot.data.length - 1);
  }
}

/** The ranges of x and y that hold these nodes, with room for their names. */
function bounds(nodes) {
  return Object.values(coordinates(nodes)).map((along) => {
    const [low, high] = [Math.min(...along), Math.max(...along)];
    return around(low, high, 1.04 * (high - low) + 1);
  });
}

function around(low, high, span) {
  return [(low + high - span) / 2, (low + high + span) / 2];
}

function coordinates(nodes) {
  return { x: nodes.map((node) => node.position[0]), y: nodes.map((node) => node.position[1]) };
}

/** The angles at which a node's drawn edges leave it. */
function headings(node) {
  const [x, y] = node.position;
  const drawn = node.edges.filter((edge) => edge.rank <= graph.drawnEdges.length);
  return drawn.map((edge) => otherEnd(edge, node).position).map(([toX, toY]) => Math.atan2(toY - y, toX - x));
}

/** Many edges in one trace: a null lifts the pen. */
function lines(edges) {
  const along = (axis) => edges.flatMap(({ ends }) => [...ends.map((end) => end.position[axis]), null]);
  return { mode: "lines", x: along(0), y: along(1), hoverinfo: "skip", showlegend: false };
}

function describe(variable) {
  const facts = [
    `<b>${literal(variable.name)}</b>`,
    literal(groupOf(variable)),
    counted(variable.degree, "edge"),
  ];
  return facts.filter(Boolean).join("<br>");
}
