// The thresholds that a reader sets on the edges, above the network or above the table.
"use strict";

const FILTERS = {
  strength: {
    passes: (edge, least) => edge.strength >= least,
    words: (least) => `|partial correlation| ≥ ${least}${graph.pictures.length > 1 ? " in some group" : ""}`,
  },
  q_value: {
    passes: (edge, most) => edge.q_value !== null && edge.q_value <= most,
    words: (most) => `q ≤ ${most}`,
  },
  stability: {
    passes: (edge, least) => edge.stability >= least,
    words: (least) => `stability ≥ ${least}`,
  },
  sign: {
    passes: (edge, sign) => edgeSign(edge, "partial_correlation") === signOf(sign),
    words: (sign) => `a ${signOf(sign)} sign`,
  },
};

/** Those of one form. A control is off at the value 0. */
class Filters {
  constructor(form, onChange) {
    this.controls = [...form.querySelectorAll("[data-filter]")];
    for (const control of this.controls) control.oninput = onChange;
  }

  get active() {
    return this.controls
      .map((control) => [FILTERS[control.dataset.filter], Number(control.value)])
      .filter(([, limit]) => limit);
  }

  /** Such as "with q ≤ 0.05". Empty if all are off. */
  get words() {
    const conditions = this.active.map(([filter, limit]) => filter.words(limit)).join(" and ");
    return conditions && `with ${conditions}`;
  }

  keep(edges) {
    const { active } = this;
    return edges.filter((edge) => active.every(([filter, limit]) => filter.passes(edge, limit)));
  }

  reset() {
    for (const control of this.controls) control.value = 0;
  }
}
