// The part of a scene that is in view. It is kept apart from the plots, so that resizing them can't change it.
"use strict";

/** Pixels on each side that a fitted view leaves for names. */
const VIEW_MARGIN = 24;

/** The ranges of x and y that these points take. */
function extent(points) {
  const sides = [0, 1].map((axis) => points.map((point) => point[axis]));
  return sides.map((along) => [Math.min(...along), Math.max(...along)]);
}

class Camera {
  /** The middle of the view, and the least that it spans in x and in y. */
  centre = [0, 0];
  spans = [1, 1];

  /** Hold these points, and span at least `least`. */
  frame(points, least = [1, 1]) {
    this.look(extent(points));
    this.spans = this.spans.map((span, axis) => Math.max(span, least[axis]));
  }

  /** Take over the ranges that the reader dragged a plot of this size to. */
  follow(ranges, size) {
    this.look(ranges);
    this.spans = this.spans.map((span, axis) => span * (1 - (2 * VIEW_MARGIN) / size[axis]));
  }

  look(ranges) {
    this.centre = ranges.map(([low, high]) => (low + high) / 2);
    this.spans = ranges.map(([low, high]) => high - low);
  }

  zoom(factor) {
    this.spans = this.spans.map((span) => span / factor);
  }

  pan(steps) {
    this.centre = this.centre.map((middle, axis) => middle + (steps[axis] * Math.max(...this.spans)) / 8);
  }

  /** The ranges of x and y for a plot of this size, both on one scale. */
  ranges(size) {
    const perPixel = Math.max(...this.spans.map((span, axis) => span / (size[axis] - 2 * VIEW_MARGIN)));
    return this.centre.map((middle, axis) =>
      [-1, 1].map((side) => middle + (side * perPixel * size[axis]) / 2),
    );
  }
}
