// The clustered heat map, and a cursor that reads its cells out.
"use strict";

const LEAST_CELL = 10;
/** Steep near zero, where most edges lie. */
const HEAT_COLOURS = [
  [0, theme.negative],
  [0.42, "#f3cdb8"],
  [0.5, "white"],
  [0.58, "#b9d5e9"],
  [1, theme.positive],
];

class HeatMap {
  data = embedded("heat-map");
  variables = this.data.variables.map((j) => graph.variables[j]);
  labels = this.variables.map(({ label }) => label);
  choice = byId("heat-map-matrix");
  figure = new Figure("heat-map", (width, saving) => this.plot(width, saving));
  /** The pixels that the names and the colour bar take. */
  names = 20 + 6.5 * Math.max(...this.labels.map(({ length }) => length));
  border = this.names + 90;
  /** The row and the column that the arrow keys have reached, or null. */
  cursor = null;

  open() {
    const { plot } = this.figure;
    // Every name stays legible: on a narrow screen the map scrolls rather than shrinks.
    plot.style.setProperty("--least-width", `${LEAST_CELL * this.labels.length + this.border}px`);
    plot.onkeydown = (event) => this.press(event);
    this.choice.onchange = () => this.show();
    this.show();
  }

  get matrix() {
    return this.data[this.choice.value];
  }

  press(event) {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [right, up] = ARROWS[event.key];
    const [row, column] = this.cursor ?? [0, 0];
    this.cursor = [row - up, column + right].map((place) => clamp(place, 0, this.labels.length - 1));
    this.show();
  }

  show() {
    this.figure.caption.textContent = this.choice.selectedOptions[0].dataset.caption;
    if (this.cursor) {
      const [row, column] = this.cursor;
      const [a, b] = this.cursor.map((place) => this.variables[place].name);
      byId("heat-map-cell").value = `${a} – ${b}: ${signed(this.matrix[row][column])}`;
    }
    this.figure.draw();
  }

  plot(width, saving) {
    const { matrix, labels } = this;
    const cell = Math.min(clamp(640 / labels.length, LEAST_CELL, 48), (width - this.border) / labels.length);
    const largest = Math.max(0.01, ...matrix.flat().map(Math.abs));
    const hovers = labels.map(literal);
    const cells = {
      type: "heatmap",
      z: matrix,
      zmin: -largest,
      zmax: largest,
      colorscale: HEAT_COLOURS,
      colorbar: {
        title: { text: "Partial correlation", side: "right" },
        thickness: 12,
        lenmode: "pixels",
        len: 180,
        outlinewidth: 0,
      },
      text: matrix.map((row, i) => row.map((value, j) => `${hovers[i]} – ${hovers[j]}: ${signed(value)}`)),
      hoverinfo: "text",
      hoverongaps: false,
    };
    const axis = {
      ...namedAxis(labels),
      showline: true,
      mirror: true,
      linecolor: theme.rule,
      ticks: "",
      ticklabelstandoff: 3,
      tickfont: { size: Math.min(12, cell) },
      constrain: "domain",
    };
    const side = cell * labels.length;
    const spare = (width - side - this.border) / 2;
    const outline = ([row, column]) => ({ x0: column - 0.5, x1: column + 0.5, y0: row - 0.5, y1: row + 0.5 });
    const layout = {
      height: side + this.names + 8,
      margin: { l: spare + this.names, r: spare + this.border - this.names, b: this.names },
      xaxis: { ...axis, tickangle: -90 },
      yaxis: { ...axis, autorange: "reversed", scaleanchor: "x" },
      plot_bgcolor: theme.rule, // It shows through the diagonal, and wherever a value is undefined.
      shapes: this.cursor && !saving ? [outline(this.cursor)] : [],
    };
    return { data: [cells], layout };
  }
}

new HeatMap().open();
