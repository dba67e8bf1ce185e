// The table of edges, a page at a time.
"use strict";

{
  const PAGE = 20;
  const [search, sign, previous, next] = ["edge-search", "edge-sign", "edges-previous", "edges-next"].map(
    byId,
  );
  let found = graph.edges;
  let first = 0;

  const number = (text, className = "") => element("td", { className: `number ${className}` }, text);
  const named = (variable) =>
    element("td", {}, explorer.link(variable), element("span", { className: "aside" }, groupOf(variable)));
  const row = (edge) =>
    element(
      "tr",
      {},
      number(whole(edge.rank)),
      ...edge.ends.map(named),
      number(signed(edge.partial, 3), edge.sign),
      number(withMinus(String(edge.precision))),
      ...(edge.stability === undefined ? [] : [number(edge.stability.toFixed(2))]),
    );

  const turnTo = (start) => {
    first = start;
    const page = found.slice(first, first + PAGE);
    byId("edge-rows").replaceChildren(...page.map(row));
    byId("edge-status").value = found.length
      ? `${whole(first + 1)} to ${whole(first + page.length)} of ${counted(found.length, "edge")}`
      : "No edge matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= found.length;
  };

  // Each word must occur at one end or the other, so two names find the edge between them.
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const mentions = (edge, word) =>
      edge.ends.some((end) => end.lowered.includes(word) || groupOf(end).toLowerCase().includes(word));
    found = graph.edges.filter(
      (edge) => (!sign.value || edge.sign === sign.value) && words.every((word) => mentions(edge, word)),
    );
    turnTo(0);
  };

  search.oninput = sign.onchange = filter;
  previous.onclick = () => turnTo(first - PAGE);
  next.onclick = () => turnTo(first + PAGE);
  turnTo(0);
}
