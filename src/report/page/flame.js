// The flame graph, callers on top. Only frames wide enough to see become elements; narrower siblings share them.
//
// A frame is `{ node }`, or `{ node, group }` for some of that node's children.

const HOTNESS = [["hot", "hot"], ["warm", "warm"], ["cold", "cold"], ["never", "never ran"]];
// In pixels.
const ROW_HEIGHT = 22;
const MIN_WIDTH = 2.5;
const MIN_LABELLED_WIDTH = 28;
const LETTER_WIDTH = 6.4;
/** Zooming in on a group this wide magnifies its members several times over. */
const GROUP_WIDTH = 120;
/** Zooming in shows the deeper ones. */
const MAX_ROWS = 64;
const MAX_CRUMBS = 8;

/** Returns a function that zooms in on the largest match of a query. */
function showFlame() {
  const { parents, peaks, hotness, names: nameOf } = data.stacks;
  const [graph, search] = [byId("flame"), byId("flame-search")];
  const children = parents.map(() => null);
  for (let node = 1; node < parents.length; node++) (children[parents[node]] ??= []).push(node);
  const totals = { counts: withDescendants(data.stacks.counts), bytes: withDescendants(data.stacks.bytes) };
  const [leastHot, hottest] = [report.hot_threshold || 1, peaks.reduce((a, b) => Math.max(a, b))];

  let weight = "counts";
  let zoomed = { node: 0 };
  let frames = [];
  let selected = null;
  let matches = null;

  function withDescendants(own) {
    const sums = Float64Array.from(own);
    for (let node = sums.length - 1; node > 0; node--) sums[parents[node]] += sums[node];
    return sums;
  }

  const heaviestFirst = (a, b) => totals[weight][b] - totals[weight][a] || a - b;
  const childrenOf = ({ node, group }) =>
    group ?? (children[node] ?? []).filter((child) => totals[weight][child] > 0).sort(heaviestFirst);
  const amountOf = ({ node, group }, sums) => (group ?? [node]).reduce((sum, member) => sum + sums[member], 0);
  const callerOf = ({ node, group }) => (group ? { node } : node ? { node: parents[node] } : null);
  const labelOf = ({ node, group }) =>
    group ? `${formatCount(group.length)} smaller` : node ? names.labels[nameOf[node]] : "all";
  /** From 0 at the hot threshold to 1 at the largest count. */
  const heatOf = (node) => Math.max(0, Math.log(peaks[node] / leastHot) / Math.log((hottest + 1) / leastHot)) || 0;

  /** The frames below `parent`, from left to right. `scale` is in pixels for each unit of weight. */
  function framesBelow(parent, scale) {
    const [found, widthOf] = [[], (node) => totals[weight][node] * scale];
    let filled = GROUP_WIDTH;
    for (const node of childrenOf(parent)) {
      if (widthOf(node) >= MIN_WIDTH) {
        found.push({ node });
        continue;
      }
      if (filled >= GROUP_WIDTH) {
        found.push({ node: parent.node, group: [] });
        filled = 0;
      }
      found.at(-1).group.push(node);
      filled += widthOf(node);
    }
    // A last, narrow group would be hard to hit.
    if (filled < GROUP_WIDTH / 2 && found.at(-2)?.group) {
      const last = found.pop();
      found.at(-1).group = found.at(-1).group.concat(last.group);
    }
    return found.map((frame) => (frame.group?.length === 1 ? { node: frame.group[0] } : frame));
  }

  /** Breadth first, so that each row's frames are neighbours in the list. */
  function layOut() {
    const width = graph.clientWidth;
    const scale = width / (amountOf(zoomed, totals[weight]) || 1);
    frames = [{ node: zoomed.node, group: zoomed.group, row: 0, left: 0, width }];
    for (const parent of frames) {
      if ((parent.group && parent.row) || parent.row + 1 === MAX_ROWS) continue;
      let left = parent.left;
      for (const frame of framesBelow(parent, scale)) {
        Object.assign(frame, { parent, row: parent.row + 1, left, width: amountOf(frame, totals[weight]) * scale });
        if (frame.width >= MIN_WIDTH || !parent.row) frames.push(frame);
        left += frame.width;
      }
    }
  }

  function frameElement(frame, index) {
    const { node, group, row, left, width } = frame;
    const classes = ["frame", group ? "group" : node ? HOTNESS[hotness[node]][0] : "all"];
    if (matches && node && !group && matches.names[nameOf[node]]) classes.push("match");
    else if (matches && amountOf(frame, matches.below) > 0) classes.push("holds-match");
    const share = (pixels) => `${(100 * pixels) / frames[0].width}%`;
    const attributes = {
      id: `frame-${index}`,
      class: classes.join(" "),
      style: `left: ${share(left)}; top: ${row * ROW_HEIGHT}px; width: ${share(width)}; --heat: ${100 * heatOf(node) ** 2}%`,
      role: "treeitem",
      "aria-level": row + 1,
      "aria-label": labelOf(frame),
      onclick: () => (row ? zoom(frame) : zoomOut()),
      onmouseenter: () => describe(frame),
    };
    return element("div", attributes, fittingLabel(frame));
  }

  /** A function's own name says more than the start of its scope. */
  function fittingLabel(frame) {
    const label = labelOf(frame);
    if ((label.length + 1) * LETTER_WIDTH <= frame.width) return label;
    return frame.group || frame.width < MIN_LABELLED_WIDTH ? "" : label.replace(/^.*?::/, "");
  }

  function draw() {
    layOut();
    // It never shrinks, so that what is below stays in place.
    graph.style.height = `${Math.max(parseInt(graph.style.height) || 0, (frames.at(-1).row + 1) * ROW_HEIGHT)}px`;
    const content = document.createDocumentFragment();
    frames.forEach((frame, index) => content.append((frame.element = frameElement(frame, index))));
    graph.replaceChildren(content);
    select(frames.find((frame) => frame.node === selected?.node && frame.group?.[0] === selected.group?.[0]) ?? frames[0]);

    const path = [];
    for (let frame = callerOf(zoomed); frame; frame = callerOf(frame)) path.unshift(frame);
    path.splice(1, path.length - MAX_CRUMBS);
    const crumb = (frame) => element("button", { onclick: () => zoomAndFocus(frame) }, labelOf(frame));
    byId("flame-path").replaceChildren(...path.map(crumb), ...(path.length ? [labelOf(zoomed)] : []));
  }

  function zoom(frame) {
    zoomed = selected = frame;
    draw();
    graph.scrollTop = 0;
  }

  /** For controls that zooming removes, or that lie elsewhere. */
  function zoomAndFocus(frame) {
    zoom(frame);
    graph.focus({ preventScroll: true });
  }

  function zoomOut() {
    selected = zoomed;
    zoomed = callerOf(zoomed) ?? zoomed;
    draw();
  }

  function select(frame) {
    selected?.element?.removeAttribute("aria-selected");
    selected = frame;
    frame.element.setAttribute("aria-selected", true);
    graph.setAttribute("aria-activedescendant", frame.element.id);
    describe(frame);
  }

  function describe(frame) {
    const { node, group } = frame;
    const [counts, bytes] = [amountOf(frame, totals.counts), amountOf(frame, totals.bytes)];
    const facts = [
      `${counted(counts, "count")} (${formatPercent(counts, report.figures.counts)})`,
      `${formatBytes(bytes)} (${formatPercent(bytes, report.file_bytes)})`,
    ];
    const isFunction = node && !group;
    if (isFunction) {
      facts.push(
        `${counted(data.stacks.counts[node], "count")} and ${formatBytes(data.stacks.bytes[node])} of its own`,
        HOTNESS[hotness[node]][1] + (peaks[node] ? `, with counts up to ${formatCount(peaks[node])}` : ""),
      );
    }
    const name = isFunction ? names.readable[nameOf[node]] : `${labelOf(frame)} functions`;
    byId("flame-detail").replaceChildren(element("code", {}, name), element("span", { class: "note" }, facts.join(" · ")));
  }

  function highlight() {
    const query = search.value.trim();
    matches = query ? { names: matchNames(query), below: new Float64Array(parents.length) } : null;
    // What lies under two matching frames counts once.
    for (let node = parents.length - 1; matches && node > 0; node--) {
      if (matches.names[nameOf[node]]) matches.below[node] = totals[weight][node];
      matches.below[parents[node]] += matches.below[node];
    }
    const share = matches && formatPercent(matches.below[0], weight === "counts" ? report.figures.counts : report.file_bytes);
    byId("flame-matches").textContent = matches ? `${share} of the ${weight} match; Enter goes to the next` : "";
    draw();
  }

  /** Matches are taken from the largest down, and then again from the start. */
  function matchAfter(node) {
    const all = [...parents.keys()].filter((node) => node && matches?.names[nameOf[node]]).sort(heaviestFirst);
    return { node: all[(all.indexOf(node) + 1) % all.length] ?? 0 };
  }

  function neighbour(step) {
    const frame = frames[frames.indexOf(selected) + step];
    return frame?.row === selected.row ? frame : null;
  }

  function move(frame) {
    if (!frame) return;
    select(frame);
    frame.element.scrollIntoView({ block: "nearest" });
  }

  const keys = {
    ArrowLeft: () => move(neighbour(-1)),
    ArrowRight: () => move(neighbour(1)),
    ArrowUp: () => move(selected.parent),
    ArrowDown: () => move(frames.find((frame) => frame.parent === selected)),
    Enter: () => zoom(selected),
    Escape: zoomOut,
    Home: () => zoom({ node: 0 }),
  };
  graph.onkeydown = (event) => {
    if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  graph.onmouseleave = () => describe(selected);
  search.oninput = highlight;
  search.onkeydown = (event) => {
    if (event.key === "Enter") zoom(matchAfter(zoomed.node));
  };
  byId("flame-weight").onchange = (event) => {
    weight = event.target.value;
    zoomed = { node: zoomed.node };
    highlight();
  };
  addEventListener("resize", draw);
  byId("flame-legend").append(...HOTNESS.map(([fill, name]) => element("span", { class: `swatch ${fill}` }, name)));
  draw();

  return (query) => {
    search.value = query;
    highlight();
    zoomAndFocus(matchAfter(0));
    byId("contexts").scrollIntoView();
  };
}
