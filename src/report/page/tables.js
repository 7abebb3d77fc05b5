// Tables. A column has a `title`, a `kind` (its class), `show(row)` for a cell, and in a listing `key(row)` to sort by.

const PAGE_ROWS = 25;

const tableRow = (columns, row) =>
  element("tr", {}, columns.map((column) => element("td", { class: column.kind ?? "" }, column.show(row))));

const tableHeading = (column, content) =>
  element("th", { scope: "col", class: column.kind ?? "", title: column.help ?? "" }, content);

function table(columns, rows) {
  const head = element("thead", {}, element("tr", {}, columns.map((column) => tableHeading(column, column.title))));
  return element("table", {}, head, element("tbody", {}, rows.map((row) => tableRow(columns, row))));
}

/** A cell that opens `detail()` in a row below its own. */
function expander(text, detail) {
  let opened = null;
  const onclick = () => {
    const row = button.closest("tr");
    opened?.remove();
    opened = opened ? null : element("tr", { class: "detail" }, element("td", { colspan: row.cells.length }, detail()));
    if (opened) row.after(opened);
    button.setAttribute("aria-expanded", opened !== null);
  };
  const button = element("button", { "aria-expanded": false, title: text, onclick }, element("code", {}, text));
  return button;
}

/**
 * Fills `section` with a table that sorts, searches and grows on demand. Returns a function that searches it.
 * `namesOf(row)` gives the ids that a search looks at, and `filters` are pairs of a title and a test of rows.
 */
function listing(section, { title, noun, columns, rows, sortBy, namesOf, filters = [], firstRows = PAGE_ROWS }) {
  let [sorted, descending, found] = [sortBy, true, []];
  const search = element("input", { type: "search", placeholder: "Search functions", "aria-label": `Search ${noun}s` });
  const filter = element("select", { "aria-label": `Kind of ${noun}` }, filters.map(([name]) => element("option", {}, name)));
  const status = element("span", { class: "note", role: "status" });
  const body = element("tbody");
  const more = element("button", { class: "more", onclick: () => grow(4 * PAGE_ROWS) }, "Show more");
  const headings = columns.map((column, index) => {
    const onclick = () => {
      descending = index === sorted ? !descending : /number|share/.test(column.kind);
      sorted = index;
      sort();
    };
    return tableHeading(column, element("button", { onclick }, column.title));
  });

  function sort() {
    const [key, sign] = [columns[sorted].key, descending ? -1 : 1];
    rows.sort((a, b) => sign * (key(a) < key(b) ? -1 : +(key(a) > key(b))));
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[sorted].setAttribute("aria-sort", descending ? "descending" : "ascending");
    select();
  }

  function select() {
    const matches = search.value.trim() && matchNames(search.value.trim());
    const passes = filters[filter.selectedIndex]?.[1] ?? (() => true);
    found = rows.filter((row) => passes(row) && (!matches || namesOf(row).some((name) => matches[name])));
    status.textContent = (found.length < rows.length ? `${formatCount(found.length)} of ` : "") + counted(rows.length, noun);
    body.replaceChildren();
    grow(firstRows);
  }

  function grow(count) {
    body.append(...found.splice(0, count).map((row) => tableRow(columns, row)));
    more.hidden = found.length === 0;
  }

  search.oninput = filter.onchange = select;
  section.append(
    element("div", { class: "toolbar" }, element("h2", {}, title), filters.length ? filter : [], status, search),
    element("div", { class: "listing" }, element("table", {}, element("thead", {}, element("tr", {}, headings)), body)),
    more,
  );
  sort();
  return (query) => {
    search.value = query;
    select();
    section.scrollIntoView();
    search.focus({ preventScroll: true });
  };
}
