// The network's controls, which all of its pictures follow.
"use strict";

const ZOOM_STEP = 1.6;
/** A variable that is picked out keeps about this many nodes around it, for bearings. */
const NEARBY_NODES = 40;

class Explorer {
  search = byId("network-search");
  filters = new Filters(byId("network-controls"), () => this.filter());
  legend = new Legend(byId("legend"), (group) => this.pickGroup(group));
  camera = new Camera();
  mostConnected = graph.variables.filter(({ degree }) => degree).sort(byImportance);
  /** The variables that the reader asked for, or null, and their title in the list. */
  chosen = null;
  title = "";
  /** Null from a choice until it is shown. */
  scene = null;
  view = null;
  figures = [...byId("explorer").querySelectorAll(".plot")].map(({ id }, place) => {
    const build = (width, saving) =>
      new Picture(this.view, graph.pictures[place], this.camera, width).plot(saving);
    return new Figure(id, build, { scrollZoom: true, doubleClick: false });
  });
  showSoon = afterPause(() => this.show());

  async open() {
    byId("strength").max = Math.floor(100 * graph.strongest) / 100;
    this.search.oninput = () => this.find(this.search.value);
    byId("zoom-in").onclick = () => this.zoom(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.zoom(1 / ZOOM_STEP);
    byId("zoom-reset").onclick = () => this.reset();
    await this.clear();
    for (const { plot } of this.figures) this.listenTo(plot);
  }

  listenTo(plot) {
    plot.on("plotly_click", ({ points: [{ pointIndex }] }) => {
      const variable = this.view.nodes[pointIndex];
      if (variable === this.single) this.clear();
      else this.pick(variable);
    });
    plot.on("plotly_relayout", () => {
      const { xaxis, yaxis, width, height } = plot.layout;
      this.camera.follow([xaxis.range, yaxis.range], [width, height]);
      this.draw();
    });
    plot.onkeydown = (event) => this.press(event);
    // A plain wheel should scroll the page. Pinching arrives as a wheel with Ctrl.
    const keepFromPlot = (event) => event.ctrlKey || event.metaKey || event.stopPropagation();
    plot.addEventListener("wheel", keepFromPlot, { capture: true, passive: true });
  }

  press(event) {
    const zoom = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(zoom || ARROWS[event.key])) return;
    event.preventDefault();
    this.camera.pan(ARROWS[event.key] ?? [0, 0]);
    this.zoom(zoom ?? 1);
  }

  get single() {
    return this.chosen?.length === 1 ? this.chosen[0] : null;
  }

  /** The list follows each key, and the pictures wait for a pause. */
  find(query) {
    const found = query.trim() ? [...findVariables(query).variables] : null;
    this.choose(found, found?.length ? `${whole(found.length)} found` : "No such variable");
    this.showSoon();
  }

  filter() {
    this.list();
    this.showSoon();
  }

  pick(variable) {
    this.search.value = variable.name;
    this.choose([variable]);
    this.show();
  }

  pickGroup({ name, members }) {
    if (this.chosen === members) return this.clear();
    this.search.value = "";
    this.choose(members, name);
    this.show();
  }

  clear() {
    this.search.value = "";
    this.choose(null);
    return this.show();
  }

  reset() {
    this.filters.reset();
    this.clear();
  }

  zoom(factor) {
    this.camera.zoom(factor);
    this.draw();
  }

  choose(variables, title = "") {
    Object.assign(this, { chosen: variables?.sort(byImportance) ?? null, title, scene: null });
    this.list();
  }

  list() {
    const { single, chosen } = this;
    const title = chosen ? this.title : graph.hasMarks ? "Most edges that differ" : "Most connected";
    byId("inspector").replaceChildren(
      ...(single
        ? neighbourList(single, this.filters.keep(single.edges))
        : variableList(title, chosen ?? this.mostConnected)),
    );
    byId("strength-value").value = byId("strength").valueAsNumber.toFixed(2);
  }

  show() {
    this.scene ??= this.stage();
    this.view = new View(this.scene, this.filters, this.chosen);
    for (const [place, { caption }] of this.figures.entries()) {
      caption.textContent = this.caption(graph.pictures[place]);
    }
    this.legend.show(legendKeys(this.view));
    return this.draw();
  }

  draw() {
    return Promise.all(this.figures.map((figure) => figure.draw()));
  }

  /** Choose the scene that holds what was asked for, and aim the camera at it. */
  stage() {
    const { single, camera } = this;
    const inCore = new Set(graph.core.edges);
    const lacking =
      single && (!graph.core.positions.has(single) || single.edges.some((edge) => !inCore.has(edge)));
    const scene = lacking ? neighbourhood(single) : graph.core;
    camera.frame([...scene.positions.values()]);
    const share = Math.sqrt(NEARBY_NODES / scene.positions.size);
    if (single && !lacking && share < 0.8) {
      const around = single.edges.flatMap(({ ends }) => ends.map((end) => scene.positions.get(end)));
      camera.frame(
        around,
        camera.spans.map((span) => share * span),
      );
    }
    return scene;
  }

  /** What a picture holds. It is saved and printed with it. */
  caption(column) {
    const drawn = this.view.edgesIn(column);
    const subject = this.single?.label ?? this.title;
    return [
      `${counted(drawn.length, "edge")} drawn, ${this.filters.words || "of any strength"}.`,
      this.scene.centre ? `The neighbourhood of ${subject}.` : this.view.focus && `Picked out: ${subject}.`,
      byId("explorer").dataset.rule,
    ]
      .filter(Boolean)
      .join(" ");
  }
}

const explorer = new Explorer();
explorer.open();
