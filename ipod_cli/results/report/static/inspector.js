// The list beside the network: some variables, or one variable's neighbours.
"use strict";

const LISTED_VARIABLES = 25;
const LISTED_NEIGHBOURS = 500;

function variableList(title, variables) {
  const count = ({ degree, differences }) =>
    graph.hasMarks ? `${whole(differences)} of ${whole(degree)} differ` : counted(degree, "edge");
  const cells = (variable) => [link(variable), aside("span", count(variable))];
  return [heading(title), ...rankedList(variables, LISTED_VARIABLES, cells)];
}

/** `edges` are those of the variable's that pass the filters. */
function neighbourList(variable, edges) {
  const titles = explorer.figures.map(({ title }) => title.textContent);
  const facts = [
    groupOf(variable),
    counted(variable.degree, "edge"),
    edges.length < variable.degree && `${whole(edges.length)} listed`,
    titles.length > 1 && `in ${titles.join(", then ")}`,
  ];
  const cells = (edge) => {
    const values = graph.pictures.map((column) =>
      element("span", { className: edgeSign(edge, column) }, signed(edge[column])),
    );
    return [
      link(otherEnd(edge, variable)),
      element(edge.marked ? "mark" : "span", { className: "values" }, ...values),
    ];
  };
  return [
    heading(variable.name),
    aside("p", facts.filter(Boolean).join(" · ")),
    ...rankedList(edges, LISTED_NEIGHBOURS, cells),
  ];
}

function rankedList(items, most, cells) {
  const rows = items.slice(0, most).map((item) => element("li", {}, ...cells(item)));
  const more = items.length > most ? `and ${whole(items.length - most)} more` : "";
  return [element("ul", { className: "ranked" }, ...rows), aside("p", more)];
}

/** A name that picks its variable. That replaces the list, so the keyboard's focus moves to the new one. */
function link(variable) {
  const onclick = () => {
    explorer.pick(variable);
    byId("inspector").querySelector("h3").focus({ preventScroll: true });
    byId("explorer").scrollIntoView({ block: "nearest" });
  };
  return element(
    "button",
    { type: "button", className: "link", title: variable.name, onclick },
    variable.title,
  );
}

function heading(text) {
  return element("h3", { tabIndex: -1 }, text);
}

function aside(tag, text) {
  return element(tag, { className: "aside" }, text);
}
