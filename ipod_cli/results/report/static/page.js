// What every page shares: its data, elements, numbers in words, and fitting the window or the paper.
"use strict";

const byId = (id) => document.getElementById(id);
const embedded = (name) => JSON.parse(byId(`${name}-json`).textContent);
const whole = (number) => number.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const withMinus = (text) => text.replaceAll("-", "−");
const signed = (value) => (value === null ? "–" : withMinus((value > 0 ? "+" : "") + value.toFixed(3)));
const signOf = (value) => (value < 0 ? "negative" : "positive");
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

/** Steps to the right and upwards. */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** Strings among the children become text nodes, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Calls `action` once the calls have paused, so that typing or dragging never waits for a drawing. */
function afterPause(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, 200);
  };
}

/** Call `fit` whenever the width of `box` has changed. An observer alone would be too late for the printer. */
function onResize(box, fit) {
  let width = box.clientWidth;
  const check = () => {
    if (width === box.clientWidth) return;
    width = box.clientWidth;
    fit();
  };
  new ResizeObserver(afterPause(check)).observe(box);
  for (const event of ["beforeprint", "afterprint"]) addEventListener(event, check);
}

/** A table that would be too wide gives each row several lines. */
function fitTable(table) {
  table.classList.remove("stacked");
  table.classList.toggle("stacked", table.offsetWidth > table.parentElement.clientWidth);
}

// These listeners come first, so that the others find the paper's layout.
addEventListener("beforeprint", () => document.body.classList.add("printing"));
addEventListener("afterprint", () => document.body.classList.remove("printing"));

for (const table of document.querySelectorAll("table.fitted")) {
  fitTable(table);
  onResize(table.parentElement, () => fitTable(table));
}
