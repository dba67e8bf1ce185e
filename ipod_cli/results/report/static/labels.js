// Choose the names that fit on the network, which plotly would print over each other.
"use strict";

const MOST_LABELS = 150;
const ruler = document.createElement("canvas").getContext("2d");

/**
 * Give each node in turn the first free side, if it has one. The first `urgent` names may cover other nodes.
 * A node is { label, x, y, radius, headings }, in pixels with y upwards and the angles of its edges.
 * Returns [node, side] pairs.
 */
function placeLabels(nodes, urgent, frame, fontSize) {
  ruler.font = `${fontSize}px ${theme.font}`;
  const dots = nodes.map(({ x, y, radius }) => ({ x, y, halfWidth: 0.7 * radius, halfHeight: 0.7 * radius }));
  const [placed, taken] = [[], []];
  for (const [turn, node] of nodes.entries()) {
    if (placed.length === MOST_LABELS) break;
    const halfWidth = ruler.measureText(node.label).width / 2 + 2;
    const halfHeight = 0.6 * fontSize;
    const [across, up] = [node.radius + halfWidth + 1, node.radius + halfHeight + 1];
    const sides = {
      "top center": [0, up],
      "bottom center": [0, -up],
      "middle right": [across, 0],
      "middle left": [-across, 0],
    };
    const clearOf = (others) => (box) => !others.some((other) => overlap(box, other));
    const crossed = ([, [dx, dy]]) =>
      node.headings.some((angle) => Math.cos(angle - Math.atan2(dy, dx)) > 0.6);
    const open = Object.entries(sides)
      .sort((a, b) => crossed(a) - crossed(b))
      .map(([side, [dx, dy]]) => ({ side, x: node.x + dx, y: node.y + dy, halfWidth, halfHeight }))
      .filter((box) => liesWithin(box, frame))
      .filter(clearOf(taken));
    const box = open.find(clearOf(dots)) ?? (turn < urgent && open[0]);
    if (!box) continue;
    taken.push(box);
    placed.push([node, box.side]);
  }
  return placed;
}

function overlap(a, b) {
  return Math.abs(a.x - b.x) < a.halfWidth + b.halfWidth && Math.abs(a.y - b.y) < a.halfHeight + b.halfHeight;
}

function liesWithin({ x, y, halfWidth, halfHeight }, { width, height }) {
  return x >= halfWidth && x <= width - halfWidth && y >= halfHeight && y <= height - halfHeight;
}
