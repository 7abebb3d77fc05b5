// The curve of size against counts kept, and the table of the same alternatives.

const CURVE = { width: 600, height: 330, left: 44, right: 12, top: 12, bottom: 42 };

function showBudgets() {
  const alternatives = report.what_if;
  if (!alternatives?.length) return byId("budgets").replaceChildren();
  const columns = [
    { title: "Option", show: (row) => element("code", { title: row.options }, row.options) },
    sizeColumn,
    { title: "Of this file", kind: "number", show: (row) => formatPercent(row.bytes, report.file_bytes) },
    { title: "Counts kept", kind: "number", show: (row) => formatKept(row.counts_kept) },
    { title: "In context", kind: "number", show: (row) => formatKept(inContext(row)) },
  ];
  const note =
    "A count that loses its context moves to its function's own profile. " +
    "Budgets use MD5 names where they must, which cost readable names and symbol remapping.";
  byId("what-if").append(table(columns, alternatives), element("p", { class: "note" }, note));
  const today = { options: "this file", bytes: report.file_bytes, counts_kept: 1, counts_merged: 0 };
  byId("curve").append(...curve([...alternatives, today].sort((a, b) => a.bytes - b.bytes), today));
}

const inContext = (alternative) => alternative.counts_kept - alternative.counts_merged;

/** `points` are in order of size. Sizes are on a logarithmic axis. */
function curve(points, today) {
  const { width, height, left, right, top, bottom } = CURVE;
  const [low, high] = [Math.log10(points[0].bytes) - 0.08, Math.log10(points.at(-1).bytes) + 0.08];
  const lost = 100 * (1 - Math.min(...points.map(inContext)));
  const step = [1, 2, 5, 10, 20].find((step) => lost <= 5 * step) ?? 20;
  const x = (bytes) => left + ((Math.log10(bytes) - low) / (high - low)) * (width - left - right);
  const y = (share) => top + ((100 - 100 * share) / (5 * step)) * (height - top - bottom);
  const floor = height - bottom;
  const label = (x, y, anchor, text) => element("text", { x, y, "text-anchor": anchor }, text);

  const chart = element("svg", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Size against counts kept" });
  for (let percent = 100; percent >= 100 - 5 * step; percent -= step) {
    const level = y(percent / 100);
    chart.append(element("line", { x1: left, x2: width - right, y1: level, y2: level }), label(left - 8, level + 4, "end", `${percent}%`));
  }
  const leads = high - low > 3 ? [1] : high - low > 1.5 ? [1, 3] : [1, 2, 3, 5, 7];
  const ticks = [...Array(12).keys()].flatMap((power) => leads.map((lead) => lead * 10 ** power));
  for (const bytes of ticks.filter((bytes) => x(bytes) >= left && x(bytes) <= width - right)) {
    const [at, text] = [x(bytes), formatBytes(bytes).replace(/\.0+ /, " ")];
    chart.append(element("line", { x1: at, x2: at, y1: floor, y2: floor + 5 }), label(at, floor + 19, "middle", text));
  }
  const path = (share) => points.map((point) => `${x(point.bytes)},${y(share(point))}`).join(" ");
  const kept = path((point) => point.counts_kept);
  chart.append(
    element("polygon", { points: `${x(points[0].bytes)},${floor} ${kept} ${x(points.at(-1).bytes)},${floor}` }),
    element("polyline", { class: "in-context", points: path(inContext) }),
    element("polyline", { points: kept }),
    label(x(today.bytes), top + 22, "end", "this file"),
    label((left + width) / 2, height - 2, "middle", "size of the profile"),
  );

  const readout = element("span", { role: "status" });
  for (const point of points) {
    const text = `${point.options}: ${formatBytes(point.bytes)}, ${formatKept(point.counts_kept)} kept`;
    const show = () => (readout.textContent = text);
    const place = { cx: x(point.bytes), cy: y(point.counts_kept), r: 4.5, class: point === today ? "today" : "" };
    const dot = element("circle", { ...place, tabindex: 0, role: "img", "aria-label": text, onmouseenter: show });
    dot.onfocus = show;
    chart.append(dot);
  }
  const swatch = (fill, text) => element("span", { class: `swatch ${fill}` }, text);
  const legend = element("span", {}, swatch("bytes", "counts kept"), swatch("counts", "in their context"));
  return [chart, element("div", { class: "toolbar note" }, legend, readout)];
}
