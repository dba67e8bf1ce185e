// What the pictures show: a scene, its edges that pass the filters, and the variables picked out.
"use strict";

class View {
  /** `chosen` are the variables to pick out, or null for all alike. */
  constructor(scene, filters, chosen) {
    this.positions = scene.positions;
    this.nodes = [...scene.positions.keys()].sort(byImportance);
    this.edges = filters.keep(scene.edges);
    const present = chosen?.filter((variable) => scene.positions.has(variable));
    this.focus = present?.length ? new Set(present) : null;

    // The focus, then its neighbours, then the hubs, have first claim on room for a name.
    const ends = new Set(this.edges.filter((edge) => this.isPicked(edge)).flatMap((edge) => edge.ends));
    const first = this.focus ?? this.nodes.filter((node) => ends.has(node));
    this.lit = new Set([...first, ...ends]);
    this.named = scene.centre ? new Set([...this.lit, ...this.nodes]) : this.lit;

    const drawn = new Set(scene.edges);
    /** The nodes with edges that the scene lacks. */
    this.unfinished = this.nodes.filter(
      (node) => node.edges.filter((edge) => drawn.has(edge)).length < node.degree,
    );
  }

  edgesIn(column) {
    return this.edges.filter(({ edgeIn }) => edgeIn.includes(column));
  }

  isPicked(edge) {
    return !this.focus || edge.ends.some((end) => this.focus.has(end));
  }

  /** For each node, the angles at which its edges leave it. */
  headings() {
    const headings = new Map(this.nodes.map((node) => [node, []]));
    for (const { ends } of this.edges) {
      const [[x, y], [toX, toY]] = ends.map((end) => this.positions.get(end));
      const angle = Math.atan2(toY - y, toX - x);
      headings.get(ends[0]).push(angle);
      headings.get(ends[1]).push(angle + Math.PI);
    }
    return headings;
  }
}
