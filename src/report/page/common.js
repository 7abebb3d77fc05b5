// The data, and the ways to show it. Text reaches the page only as text nodes and attributes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { report, names } = data;

/** An element with attributes, handlers (`onclick`) and children, of which strings become text. */
function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "line", "text", "polyline", "polygon", "circle"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children.flat());
  return made;
}

const formatCount = new Intl.NumberFormat("en-US").format;
const formatShort = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatBytes(bytes) {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(3, Math.floor(Math.log10(rounded || 1) / 3));
  return power ? `${(rounded / 1000 ** power).toPrecision(3)} ${["kB", "MB", "GB"][power - 1]}` : `${bytes} B`;
}

function formatPercent(part, whole) {
  const percent = (100 * part) / (whole || 1);
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** Rounds down, so that only what keeps everything shows 100%. */
const formatKept = (share) => (share >= 1 ? "100%" : `${(Math.floor(share * 1e4) / 100).toFixed(2)}%`);

/** A percentage with its bar. `fill` is the class of a colour. */
function shareBar(part, whole, fill) {
  const bar = element("i", { style: `--share: ${(100 * part) / (whole || 1)}%` });
  return element("div", { class: `bar ${fill}` }, element("span", {}, formatPercent(part, whole)), bar);
}

/** The query that finds one name and no other. */
const exactly = (id) => `"${names.symbols[id]}"`;

/** For each name, whether it has all the words of `query`, readable or mangled; or whether it is the quoted symbol. */
function matchNames(query) {
  if (/^".+"$/.test(query)) return names.symbols.map((symbol) => symbol === query.slice(1, -1));
  names.searched ??= names.readable.map((name, id) => `${name} ${names.labels[id]} ${names.symbols[id]}`.toLowerCase());
  const words = query.toLowerCase().split(/\s+/);
  return names.searched.map((name) => words.every((word) => name.includes(word)));
}
