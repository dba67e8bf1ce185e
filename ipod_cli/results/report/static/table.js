// The table of pairs, a page at a time. Its headings say which columns it has, and how each is written.
"use strict";

const PAGE_ROWS = 20;

const STYLES = {
  whole,
  signed,
  share: (value) => value.toFixed(2),
  entry: (value) => withMinus(String(Number(value.toPrecision(4)))),
  probability: (value) =>
    value >= 0.001 ? value.toPrecision(3) : value ? withMinus(value.toExponential(1)) : "< 1e−300",
  interval: (lower, { upper }) => `${signed(lower)} to ${signed(upper)}`,
};

class PairTable {
  table = byId("pairs");
  headings = [...this.table.tHead.rows[0].cells];
  search = byId("pair-search");
  filters = new Filters(byId("pair-controls"), () => this.find());
  sorted = graph.rows;
  found = [];
  first = 0;

  open() {
    this.search.oninput = () => this.find();
    for (const heading of this.headings) heading.firstElementChild.onclick = () => this.sortBy(heading);
    byId("previous").onclick = () => this.turnTo(this.first - PAGE_ROWS);
    byId("next").onclick = () => this.turnTo(this.first + PAGE_ROWS);
    this.find();
  }

  /** A second click turns the order round. Undefined values stay last. */
  sortBy(heading) {
    const { column, end, first = "ascending" } = heading.dataset;
    const reversed = { ascending: "descending", descending: "ascending" }[heading.ariaSort];
    for (const other of this.headings) other.ariaSort = other === heading ? (reversed ?? first) : null;
    const direction = heading.ariaSort === "ascending" ? 1 : -1;
    const key = (pair) => (end ? pair.ends[end].name : pair[column]);
    const compare = end ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    this.sorted = [...graph.rows].sort(
      (a, b) => (key(a) === null) - (key(b) === null) || direction * compare(key(a), key(b)),
    );
    this.find();
  }

  find() {
    this.found = this.filters.keep(this.sorted).filter(findPairs(this.search.value));
    this.turnTo(0);
  }

  turnTo(first) {
    const { found, table } = this;
    if (first < 0 || (first && first >= found.length)) return;
    this.first = first;
    const page = found.slice(first, first + PAGE_ROWS);
    const cells = (pair) => this.headings.map((heading) => this.cell(pair, heading));
    table.tBodies[0].replaceChildren(
      ...page.map((pair) => element("tr", { className: pair.marked ? "marked" : "" }, ...cells(pair))),
    );
    fitTable(table);
    const { noun } = table.dataset;
    byId("pair-status").value = found.length
      ? `${whole(first + 1)} to ${whole(first + page.length)} of ${counted(found.length, noun)} ${this.filters.words}`
      : `No ${noun} matches`;
    // A button that was really disabled would drop the keyboard's focus.
    byId("previous").ariaDisabled = first === 0;
    byId("next").ariaDisabled = first + PAGE_ROWS >= found.length;
  }

  cell(pair, heading) {
    const { column, end, style } = heading.dataset;
    if (end) {
      const variable = pair.ends[end];
      return element("td", {}, link(variable), " ", aside("span", groupOf(variable)));
    }
    const value = pair[column];
    const className = style === "signed" ? `number ${edgeSign(pair, column)}` : "number";
    const cell = element("td", { className }, value === null ? "–" : STYLES[style](value, pair));
    cell.dataset.title = heading.textContent;
    return cell;
  }
}

new PairTable().open();
