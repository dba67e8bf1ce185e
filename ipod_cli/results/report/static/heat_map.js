// The clustered heat map.
"use strict";

{
  const data = embedded("heat-map");
  const names = data.variables.map((j) => graph.variables[j].name);
  const choice = byId("heat-map-matrix");
  const cell = Math.max(10, Math.min(48, 560 / names.length));
  const frame = {
    showline: true,
    mirror: true,
    linecolor: theme.rule,
    ticks: "",
    ticklabelstandoff: 3,
    constrain: "domain",
  };
  const axis = { ...namedAxis(names, 22), ...frame, tickfont: { size: Math.min(12, cell) } };
  // Every name stays legible: on a narrow screen the map scrolls rather than shrinks.
  byId("heat-map").style.width = `${cell * names.length + 220}px`;

  const drawHeatMap = () => {
    const matrix = data[choice.value];
    const largest = Math.max(0.01, ...matrix.flat().map(Math.abs));
    const hovers = names.map((name) => literal(name));
    const cells = {
      type: "heatmap",
      z: matrix,
      zmin: -largest,
      zmax: largest,
      // Steep near zero, where most edges lie.
      colorscale: [
        [0, theme.negative],
        [0.42, "#f3cdb8"],
        [0.5, "white"],
        [0.58, "#b9d5e9"],
        [1, theme.positive],
      ],
      colorbar: {
        title: { text: "Partial correlation", side: "right" },
        thickness: 12,
        lenmode: "pixels",
        len: 180,
        outlinewidth: 0,
      },
      text: matrix.map((row, i) => row.map((value, j) => `${hovers[i]} – ${hovers[j]}: ${signed(value, 3)}`)),
      hoverinfo: "text",
      hoverongaps: false,
    };
    const layout = {
      height: cell * names.length + 130,
      xaxis: { ...axis, tickangle: -90 },
      yaxis: { ...axis, autorange: "reversed", scaleanchor: "x" },
      plot_bgcolor: theme.rule, // It shows through the diagonal, and wherever a value is undefined.
      dragmode: "zoom",
    };
    draw("heat-map", [cells], layout);
  };
  choice.onchange = drawHeatMap;
  drawHeatMap();
}
