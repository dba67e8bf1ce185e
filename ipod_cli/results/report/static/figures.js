// What every figure shares: the theme, safe labels, drawing and saving.
"use strict";

const theme = Object.fromEntries(
  ["positive", "negative", "ink", "muted", "neutral", "rule", "font"].map((name) => [
    name,
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim(),
  ]),
);

const byId = (id) => document.getElementById(id);
const embedded = (name) => JSON.parse(byId(`${name}-json`).textContent);
const whole = (number) => number.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const withMinus = (text) => text.replace(/^-/, "−");
const signed = (value, digits = 2) =>
  value === null ? "–" : withMinus((value > 0 ? "+" : "") + value.toFixed(digits));

/** Strings among the children become text nodes, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Cut in the middle, since long names often differ only at one end. */
function shortened(text, most) {
  const letters = Array.from(text);
  if (letters.length <= most) return text;
  const half = Math.floor((most - 1) / 2);
  return `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}

/**
 * The way a user's text must enter plotly, which reads tags, entities, %{templates} and $formulas$.
 * Characters that XML forbids would break a saved figure.
 */
function literal(text, most = 80) {
  return shortened(text, most)
    .replace(/\s/g, " ")
    .replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** An axis of names. Its coordinates are positions, or plotly would take some names for numbers or dates. */
function namedAxis(names, most) {
  return {
    tickvals: names.map((_, position) => position),
    ticktext: names.map((name) => literal(name, most)),
    showgrid: false,
    zeroline: false,
  };
}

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

function draw(id, traces, layout, config = {}) {
  byId(id).style.height = `${layout.height}px`;
  return Plotly.react(
    id,
    traces,
    // Given a height of its own, a plot would no longer follow the window's width.
    { template: TEMPLATE, ...layout, height: undefined },
    { displayModeBar: false, responsive: true, showTips: false, ...config },
  );
}

for (const button of document.querySelectorAll("[data-save]")) {
  const { save: id, format } = button.dataset;
  // A null size means the size on the page.
  const options = { format, filename: id, width: null, height: null, scale: format === "png" ? 3 : 1 };
  button.onclick = () => Plotly.downloadImage(byId(id), options);
}
