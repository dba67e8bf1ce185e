// What the network's colours and shapes mean: as buttons on the page, and as traces in a saved figure.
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

const GROUP_KEYS = graph.groups.slice(0, GROUP_COLOURS.length * GROUP_SYMBOLS.length).map((group, place) => ({
  label: group.label,
  color: GROUP_COLOURS[place % GROUP_COLOURS.length],
  symbol: GROUP_SYMBOLS[Math.floor(place / GROUP_COLOURS.length)],
  group,
}));
const UNGROUPED_KEY = {
  label: graph.groups.length > GROUP_KEYS.length ? "Other or no group" : "No group",
  color: graph.groups.length ? theme.neutral : "#8395aa",
  symbol: "circle",
};
const RING_KEY = { label: "Has edges not drawn", color: theme.muted, symbol: "circle-open" };
const EDGE_KEYS = [
  { label: "Positive edge", color: theme.positive, symbol: "line" },
  { label: "Negative edge", color: theme.negative, symbol: "line" },
  ...(graph.hasMarks ? [{ label: "Differs between groups", color: theme.marked, symbol: "band" }] : []),
];

const keyOf = (variable) => GROUP_KEYS[variable.group] ?? UNGROUPED_KEY;

/** The keys that a view needs. */
function legendKeys({ nodes, unfinished }) {
  const ungrouped = GROUP_KEYS.length && nodes.some((node) => keyOf(node) === UNGROUPED_KEY);
  return [...GROUP_KEYS, ungrouped && UNGROUPED_KEY, ...EDGE_KEYS, unfinished.length && RING_KEY].filter(
    Boolean,
  );
}

/** Its items are only ever hidden, so that a group's button keeps the keyboard's focus. */
class Legend {
  constructor(box, onGroup) {
    const item = ({ label, color, symbol, group }) => {
      const swatch = element("span", { className: `swatch ${symbol}`, style: `color: ${color}` });
      const button = group && { type: "button", title: group.name, onclick: () => onGroup(group) };
      return element(group ? "button" : "span", button, swatch, label);
    };
    this.items = new Map(
      [...GROUP_KEYS, UNGROUPED_KEY, ...EDGE_KEYS, RING_KEY].map((key) => [key, item(key)]),
    );
    box.append(...this.items.values());
  }

  show(keys) {
    for (const [key, item] of this.items) item.hidden = !keys.includes(key);
  }
}

function legendTrace({ label, color, symbol }) {
  const width = { line: 2, band: 9 }[symbol];
  const look = width
    ? { mode: "lines", line: { color, width } }
    : { mode: "markers", marker: { color, symbol, size: 10 } };
  return { ...look, name: literal(label), x: [null], y: [null] };
}
