// The table of functions.

/** `links` are pairs of a title and a function that looks for a symbol elsewhere on the page. */
function showFunctions(links) {
  const { counts, bytes, cold_bytes: cold, contexts, copies, copy_bytes: copyBytes } = data.functions;
  const detail = (id) => [
    element("p", {}, element("code", {}, names.readable[id])),
    names.symbols[id] === names.readable[id] ? "" : element("p", { class: "note" }, element("code", {}, names.symbols[id])),
    element("p", {}, links.map(([title, find]) => element("button", { onclick: () => find(exactly(id)) }, title))),
  ];
  const number = (title, help, values, format) => ({
    title,
    help,
    kind: "number",
    key: (id) => values[id],
    show: (id) => (values[id] ? format(values[id]) : "–"),
  });
  const scope = report.nested ? "with its inlinees" : "in all its contexts";
  const columns = [
    { title: "Function", key: (id) => names.readable[id], show: (id) => expander(names.readable[id], () => detail(id)) },
    {
      title: "Counts",
      help: `The function's share of all counts, ${scope}`,
      kind: "share",
      key: (id) => counts[id],
      show: (id) => shareBar(counts[id], report.figures.counts, "counts"),
    },
    number("Size", `The bytes of its profile, ${scope}`, bytes, formatBytes),
    number("Cold", "Those of its bytes that describe code that ran rarely or never", cold, formatBytes),
    number("Contexts", `The function ${scope}`, contexts, formatCount),
  ];
  if (report.nested) {
    columns.push(
      number("Copies", "How often it is an inlinee", copies, formatCount),
      number("In copies", "The bytes of those copies, without their own inlinees", copyBytes, formatBytes),
    );
  }
  const rows = [...names.symbols.keys()].filter((id) => contexts[id] || copies[id]);
  listing(byId("functions"), { title: "Functions", noun: "function", columns, rows, sortBy: 2, namesOf: (id) => [id] });
}
