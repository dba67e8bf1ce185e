// What every figure shares: the theme, safe labels, drawing and saving.
"use strict";

const theme = Object.fromEntries(
  ["positive", "negative", "marked", "ink", "muted", "neutral", "rule", "font"].map((name) => [
    name,
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim(),
  ]),
);

const LEAST_SAVED_WIDTH = 720;
const AXIS = {
  automargin: true,
  gridcolor: theme.rule,
  zerolinecolor: theme.neutral,
  title: { standoff: 10 },
};
const TEMPLATE = {
  layout: {
    font: { family: theme.font, size: 12, color: theme.ink },
    margin: { l: 12, r: 16, t: 8, b: 12 },
    hoverlabel: { bgcolor: "white", bordercolor: theme.neutral, font: { color: theme.ink }, align: "left" },
    xaxis: AXIS,
    yaxis: AXIS,
    showlegend: false,
    dragmode: false,
  },
};

/**
 * The way a user's text must enter plotly, which reads tags, entities, %{templates} and $formulas$.
 * Characters that XML forbids would break a saved figure.
 */
function literal(text) {
  return text
    .replace(/\s/g, " ")
    .replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Literal lines of at most this many letters, since plotly breaks none itself. */
function wrapped(text, letters = 50) {
  const lines = text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "gsu")) ?? [];
  return lines.map(literal);
}

/** An axis of names. Its coordinates are positions, or plotly would take some names for numbers or dates. */
function namedAxis(labels) {
  return {
    tickvals: labels.map((_, position) => position),
    ticktext: labels.map(literal),
    showgrid: false,
    zeroline: false,
  };
}

/** A plot that follows its frame's width. `build(width, saving)` gives its `data` and its `layout`. */
class Figure {
  constructor(id, build, config = {}) {
    Object.assign(this, { build, config, plot: byId(id) });
    const frame = this.plot.closest("figure");
    this.title = frame.querySelector(".title");
    this.caption = frame.querySelector(".caption");
    for (const button of frame.querySelectorAll("[data-format]")) {
      button.onclick = () => this.save(button.dataset.format);
    }
    onResize(this.plot, () => this.draw());
  }

  draw() {
    const width = this.plot.clientWidth;
    const { data, layout } = this.build(width, false);
    const config = { displayModeBar: false, showTips: false, ...this.config };
    return Plotly.react(this.plot, data, { template: TEMPLATE, width, ...layout }, config);
  }

  /** A saved figure leaves the page behind, so it takes its title and its caption along. */
  save(format) {
    const width = Math.max(this.plot.clientWidth, LEAST_SAVED_WIDTH);
    const { data, layout } = this.build(width, true);
    const letters = Math.floor(width / 7.5);
    const lines = [
      ...wrapped(this.title.textContent, letters).map((line) => `<b>${line}</b>`),
      ...wrapped(this.caption.textContent, letters),
    ];
    const top = 20 + 16 * lines.length;
    const corner = { x: 0, y: 1, xanchor: "left", yanchor: "top", pad: { l: 12, t: 18 } };
    const title = { ...corner, text: lines.join("<br>"), font: { size: 12 } };
    const titled = { template: TEMPLATE, ...layout, title, margin: { ...layout.margin, t: top } };
    const size = { width, height: layout.height + top, scale: format === "png" ? 3 : 1 };
    return Plotly.downloadImage({ data, layout: titled }, { format, filename: this.plot.id, ...size });
  }
}
