// The heading, the main figures, where the bytes go and how the profile was made.

const MAX_GROUPS = 8;

function showHeading() {
  document.title = `${data.title} · profile report`;
  byId("title").textContent = data.title;
  byId("kind").textContent = data.kind;

  const figure = (title, value, note) =>
    element(
      "div",
      { class: "card" },
      element("dt", {}, title),
      element("dd", { class: "value" }, value),
      element("dd", { class: "note" }, note),
    );
  const { file_bytes: bytes, cold_bytes: cold } = report;
  byId("figures").append(
    figure("Size", formatBytes(bytes), counted(bytes, "byte")),
    figure("Functions", formatCount(report.figures.functions), `in ${counted(report.figures.contexts, "context")}`),
    figure("Counts", formatShort(report.figures.counts), "the sum of all records"),
    figure("Spent on cold code", formatPercent(cold, bytes), `${formatBytes(cold)}, rarely or never run`),
  );
  const enough = (report.what_if ?? []).filter((option) => option.counts_kept >= 0.99 && option.bytes < bytes);
  const smallest = enough.sort((a, b) => a.bytes - b.bytes)[0];
  if (smallest) {
    byId("figures").append(
      figure("Could shrink to", formatBytes(smallest.bytes), `keeping ${formatKept(smallest.counts_kept)} of the counts`),
    );
  }
}

const card = (title, content, note) =>
  element("div", { class: "card" }, element("h2", {}, title), content, note ? element("p", { class: "note" }, note) : []);

const nameColumn = (title) => ({ title, show: (row) => element("span", { title: row.name }, row.name) });
const sizeColumn = { title: "Size", kind: "number", show: (row) => formatBytes(row.bytes) };

function showBreakdowns() {
  const bytes = { title: "Of all bytes", kind: "share", show: (row) => shareBar(row.bytes, report.file_bytes, "bytes") };
  const counts = { title: "Of all counts", kind: "share", show: (row) => shareBar(row.counts, report.figures.counts, "counts") };
  const plain = { title: "Unpacked", kind: "number", show: (row) => formatBytes(row.uncompressed_bytes ?? row.bytes) };
  const groups = (name, rows) => table([nameColumn(name), sizeColumn, bytes, counts], rows);
  const withRest = (rows) => {
    const rest = rows.slice(MAX_GROUPS - 1);
    const sum = (key) => rest.reduce((total, row) => total + row[key], 0);
    const others = { name: `${formatCount(rest.length)} more`, bytes: sum("bytes"), counts: sum("counts") };
    return rest.length > 1 ? [...rows.slice(0, MAX_GROUPS - 1), others] : rows;
  };
  const sections = report.sections.filter((section) => section.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const sectionColumns = [nameColumn("Section"), ...(report.compressed ? [plain] : []), sizeColumn, bytes];
  const overhead = { name: "overhead", bytes: report.overhead_bytes, counts: 0 };
  const [hot, cold] = [formatCount(report.hot_threshold), formatCount(report.cold_threshold)];
  const thresholds = `A context is hot if its largest count is at least ${hot}, and cold if that is at most ${cold}.`;
  byId("bytes").append(
    card("By section", table(sectionColumns, sections)),
    card("By hotness", groups("Code", [...report.hotness, overhead]), thresholds),
  );
  if (report.namespaces.length > 1) {
    byId("bytes").append(card("By namespace or crate", groups("Namespace", withRest(report.namespaces))));
  }
  byId("bytes").append(card("By context depth", groups("Frames", report.depths)));
}

function showJob() {
  for (const { binary, stages, samples, outcomes } of report.binaries ?? []) {
    const prefix = report.binaries.length > 1 ? `${binary}: ` : "";
    const largest = Math.max(...stages.map((stage) => stage.bytes));
    const stageColumns = [
      nameColumn("Stage"),
      { title: "Contexts", kind: "number", show: (row) => formatCount(row.contexts) },
      sizeColumn,
      { title: "Of the largest", kind: "share", show: (row) => shareBar(row.bytes, largest, "bytes") },
    ];
    byId("job").append(card(`${prefix}Size after each stage`, table(stageColumns, stages)));

    const sampleColumns = [
      nameColumn("Outcome"),
      { title: "Samples", kind: "number", show: (row) => formatCount(row.samples) },
      { title: "Share", kind: "share", show: (row) => shareBar(row.samples, samples.read, "counts") },
    ];
    if (samples.read) byId("job").append(card(`${prefix}Where the recorded samples went`, table(sampleColumns, outcomes)));
  }
}
