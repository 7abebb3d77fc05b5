// The flame graph, callers on top. Only frames wide enough to see become elements; narrower siblings share one.

const HOTNESS = [["hot", "hot"], ["warm", "warm"], ["cold", "cold"], ["never", "never ran"]];
const ROW_HEIGHT = 20;
const MIN_WIDTH = 4;
const MIN_LABELLED_WIDTH = 28;
/** Zooming in shows the deeper ones. */
const MAX_ROWS = 64;
const MAX_CRUMBS = 8;

/** Returns a function that highlights a query. */
function showFlame() {
  const { parents, hotness, names: nameOf } = data.stacks;
  const graph = byId("flame");
  const children = parents.map(() => null);
  for (let node = 1; node < parents.length; node++) (children[parents[node]] ??= []).push(node);
  const totals = { samples: withDescendants(data.stacks.samples), bytes: withDescendants(data.stacks.bytes) };

  let weight = "samples";
  // A frame stands for a node, or, if `first` is above 0, for the node's children from that one on.
  let zoomed = { node: 0, first: 0 };
  let frames = [];
  let selected = null;
  let matches = null;

  function withDescendants(own) {
    const sums = Float64Array.from(own);
    for (let node = sums.length - 1; node > 0; node--) sums[parents[node]] += sums[node];
    return sums;
  }

  function childrenOf({ node, first }) {
    const sums = totals[weight];
    return (children[node] ?? []).filter((child) => sums[child] > 0).sort((a, b) => sums[b] - sums[a] || a - b).slice(first);
  }

  const amountOf = (frame, sums) =>
    frame.first ? childrenOf(frame).reduce((sum, child) => sum + sums[child], 0) : sums[frame.node];

  function labelOf(frame) {
    if (frame.first) return `${formatCount(childrenOf(frame).length)} smaller`;
    return frame.node ? names.labels[nameOf[frame.node]] : "all";
  }

  /** Breadth first, so that each row's frames are neighbours in the list, from left to right. */
  function layOut() {
    const [sums, width] = [totals[weight], graph.clientWidth];
    const scale = width / (amountOf(zoomed, sums) || 1);
    frames = [{ node: zoomed.node, first: zoomed.first, row: 0, left: 0, width }];
    for (const parent of frames) {
      if ((parent.first && parent.row) || parent.row + 1 === MAX_ROWS) continue;
      let left = parent.left;
      for (const [index, node] of childrenOf(parent).entries()) {
        const isNarrow = sums[node] * scale < MIN_WIDTH;
        // Zooming in on the rest must make progress, however many they are.
        const isRest = isNarrow && index > 0;
        if (isNarrow && !isRest && parent.row) break;
        const frame = isRest ? { node: parent.node, first: parent.first + index } : { node, first: 0 };
        Object.assign(frame, { parent, row: parent.row + 1, left, width: amountOf(frame, sums) * scale });
        if (frame.width >= 1 || !parent.row) frames.push(frame);
        left += frame.width;
        if (isRest) break;
      }
    }
  }

  function frameElement(frame, index) {
    const { node, first, row, left, width } = frame;
    const classes = ["frame", first ? "rest" : node ? HOTNESS[hotness[node]][0] : "all"];
    if (matches && node && !first && matches.names[nameOf[node]]) classes.push("match");
    else if (matches && amountOf(frame, matches.below) > 0) classes.push("holds-match");
    const style = `left: ${left}px; top: ${row * ROW_HEIGHT}px; width: ${width}px`;
    const label = labelOf(frame);
    const attributes = { id: `frame-${index}`, class: classes.join(" "), style, role: "treeitem", "aria-level": row + 1 };
    const handlers = { onclick: () => (row ? zoom(frame) : zoomOut()), onmouseenter: () => describe(frame) };
    return element("div", { ...attributes, "aria-label": label, ...handlers }, width >= MIN_LABELLED_WIDTH ? label : "");
  }

  function draw() {
    const wanted = selected;
    layOut();
    // It never shrinks, so that what is below stays in place.
    graph.style.height = `${Math.max(parseInt(graph.style.height) || 0, (frames.at(-1).row + 1) * ROW_HEIGHT)}px`;
    const content = document.createDocumentFragment();
    frames.forEach((frame, index) => content.append((frame.element = frameElement(frame, index))));
    graph.replaceChildren(content);
    select(frames.find((frame) => frame.node === wanted?.node && frame.first === wanted.first) ?? frames[0]);

    const path = [];
    for (let frame = callerOf(zoomed); frame; frame = callerOf(frame)) path.unshift(frame);
    path.splice(1, path.length - MAX_CRUMBS);
    const crumb = (frame) => element("button", { onclick: () => zoom(frame) }, labelOf(frame));
    byId("flame-path").replaceChildren(...path.map(crumb), ...(path.length ? [labelOf(zoomed)] : []));
  }

  const callerOf = ({ node, first }) => (first || node ? { node: first ? node : parents[node], first: 0 } : null);

  function zoom(frame) {
    zoomed = selected = frame;
    draw();
    graph.scrollTop = 0;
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
    const { node, first } = frame;
    const [samples, bytes] = [amountOf(frame, totals.samples), amountOf(frame, totals.bytes)];
    const facts = [
      `${counted(samples, "sample")} (${formatPercent(samples, report.samples)})`,
      `${formatBytes(bytes)} (${formatPercent(bytes, report.file_bytes)})`,
    ];
    const isFunction = node && !first;
    if (isFunction) {
      const own = `${counted(data.stacks.samples[node], "sample")} and ${formatBytes(data.stacks.bytes[node])} of its own`;
      facts.push(own, HOTNESS[hotness[node]][1]);
    }
    const name = isFunction ? names.readable[nameOf[node]] : `${labelOf(frame)} functions`;
    byId("flame-detail").replaceChildren(element("code", {}, name), element("span", { class: "note" }, facts.join(" · ")));
  }

  function highlight() {
    const query = byId("flame-search").value.trim();
    matches = query ? { names: matchNames(query), below: new Float64Array(parents.length) } : null;
    // What lies under two matching frames counts once.
    for (let node = parents.length - 1; matches && node > 0; node--) {
      if (matches.names[nameOf[node]]) matches.below[node] = totals[weight][node];
      matches.below[parents[node]] += matches.below[node];
    }
    const whole = weight === "samples" ? report.samples : report.file_bytes;
    byId("flame-matches").textContent = matches ? `${formatPercent(matches.below[0], whole)} of the ${weight} match` : "";
    draw();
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
    Home: () => zoom({ node: 0, first: 0 }),
  };
  graph.onkeydown = (event) => {
    if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  graph.onmouseleave = () => describe(selected);
  byId("flame-search").oninput = highlight;
  byId("flame-weight").onchange = (event) => {
    weight = event.target.value;
    zoomed = { node: zoomed.node, first: 0 };
    highlight();
  };
  byId("flame-legend").append(...HOTNESS.map(([fill, name]) => element("span", { class: `swatch ${fill}` }, name)));
  draw();
  // The scroll bar and the window both change the width.
  new ResizeObserver(() => graph.clientWidth !== frames[0].width && requestAnimationFrame(draw)).observe(graph);

  return (query) => {
    byId("flame-search").value = query;
    zoomed = { node: 0, first: 0 };
    highlight();
    graph.focus();
  };
}
