// The network's search, its filter, and the list beside it.
"use strict";

const LISTED_NAMES = 200;

class Explorer {
  picture = new NetworkPicture();
  mostConnected = graph.variables.filter(({ degree }) => degree).sort(byDegree);
  search = byId("network-search");
  strength = byId("strength");
  /** The variables that the reader asked for, or null. */
  chosen = null;
  title = "";

  async open() {
    this.strength.max = Math.floor(100 * graph.edges[0].strength) / 100;
    this.strength.oninput = () => this.refresh();
    this.search.oninput = () => this.find(this.search.value.trim().toLowerCase());
    byId("zoom-in").onclick = () => this.picture.zoom(1.6);
    byId("zoom-out").onclick = () => this.picture.zoom(1 / 1.6);
    byId("zoom-reset").onclick = () => this.reset();
    await this.picture.open({
      onVariable: (variable) => (variable === this.single ? this.clear() : this.pick(variable)),
      onGroup: (group) => this.pickGroup(group),
    });
    await this.refresh();
  }

  get single() {
    return this.chosen?.length === 1 ? this.chosen[0] : null;
  }

  /** A whole name finds only itself, or a short one could never be told from the names that contain it. */
  find(query) {
    const exact = graph.variables.filter(({ lowered }) => lowered === query);
    const found = exact.length ? exact : graph.variables.filter(({ lowered }) => lowered.includes(query));
    return this.choose(
      query ? found : null,
      found.length ? `${whole(found.length)} found` : "No such variable",
    );
  }

  pick(variable) {
    this.search.value = variable.name;
    return this.choose([variable]);
  }

  pickGroup(group) {
    if (this.chosen && this.title === graph.groups[group]) return this.clear();
    this.search.value = "";
    return this.choose(
      graph.variables.filter((variable) => variable.group === group),
      graph.groups[group],
    );
  }

  clear() {
    this.search.value = "";
    return this.choose(null);
  }

  reset() {
    this.strength.value = 0;
    return this.clear();
  }

  async choose(variables, title = "") {
    Object.assign(this, { chosen: variables?.sort(byDegree) ?? null, title });
    await this.refresh();
    await (this.single?.position ? this.picture.showFocus() : this.picture.showAll());
  }

  refresh() {
    const least = this.strength.valueAsNumber;
    const edges = graph.drawnEdges.filter((edge) => edge.strength >= least);
    byId("network-status").value = `${least.toFixed(2)} · ${counted(edges.length, "edge")} drawn`;
    byId("inspector").replaceChildren(
      ...(this.single ? this.neighbours(this.single, least) : this.members()),
    );
    return this.picture.show(edges, this.chosen);
  }

  members() {
    const variables = this.chosen ?? this.mostConnected;
    const degree = (variable) => element("span", { className: "aside" }, counted(variable.degree, "edge"));
    return [
      element("h3", {}, this.chosen ? this.title : "Most connected"),
      ...this.list(variables, (variable) => [this.link(variable), degree(variable)]),
    ];
  }

  neighbours(variable, least) {
    const edges = variable.edges.filter((edge) => edge.strength >= least);
    const facts = [
      groupOf(variable),
      counted(variable.degree, "edge"),
      edges.length < variable.degree && `${whole(edges.length)} listed`,
      !variable.position && "not in the picture",
    ];
    const value = (edge) => element("span", { className: edge.sign }, signed(edge.partial));
    return [
      element("h3", {}, variable.name),
      element("p", { className: "aside" }, facts.filter(Boolean).join(" · ")),
      ...this.list(edges, (edge) => [this.link(otherEnd(edge, variable)), value(edge)]),
    ];
  }

  list(items, cells) {
    const rows = items.slice(0, LISTED_NAMES).map((item) => element("li", {}, ...cells(item)));
    const more = items.length > LISTED_NAMES ? `and ${whole(items.length - LISTED_NAMES)} more` : "";
    return [element("ul", { className: "ranked" }, ...rows), element("p", { className: "aside" }, more)];
  }

  /** A name that picks its variable. */
  link(variable) {
    const onclick = () => {
      byId("inspector").scrollIntoView({ block: "nearest" });
      this.pick(variable);
    };
    return element("button", { type: "button", className: "link", onclick }, variable.name);
  }
}

const explorer = new Explorer();
explorer.open();
