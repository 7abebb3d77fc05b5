// The pre-inliner's decisions: how often each reason applied, and each call.

/** Returns a function that searches them. */
function showDecisions() {
  const { reasons, calls, turns, by_probe: byProbe } = data.decisions;
  const rows = [...calls.callees.keys()];
  const reasonOf = (call) => reasons[calls.reasons[call]];
  const hostOf = (call) => turns.functions[calls.turns[call]];
  const verdict = ({ outcome, name }) =>
    element("span", { class: outcome === "inlined" ? "inlined" : "" }, `${outcome}: ${name}`);

  const weights = reasons.map(() => 0);
  rows.forEach((call) => (weights[calls.reasons[call]] += calls.counts[call]));
  const whole = weights.reduce((a, b) => a + b, 0);
  const isOfCalls = (reason) => reason.outcome !== "stopped";
  const reasonColumns = [
    { title: "Verdict", kind: "verdict", show: verdict },
    { title: "Because", show: (reason) => element("span", { title: reason.meaning }, reason.meaning) },
    { title: "Cases", kind: "number", show: (reason) => formatCount(reason.cases) },
    {
      title: "Calls at run time",
      kind: "share",
      show: (reason) => (isOfCalls(reason) ? shareBar(weights[reasons.indexOf(reason)], whole, "counts") : ""),
    },
  ];
  const summary = table(reasonColumns, reasons.toSorted((a, b) => a.outcome.localeCompare(b.outcome) || b.cases - a.cases));
  byId("decisions").append(element("h2", {}, "Inline decisions"), element("div", { class: "listing reasons" }, summary));

  function detail(call) {
    const turn = calls.turns[call];
    const line = (title, id, rest = "") =>
      element("p", {}, element("span", { class: "note" }, `${title} `), element("code", {}, names.readable[id]), rest);
    const facts = [
      [calls.scores[call], (score) => `score ${score.toPrecision(3)}`],
      [calls.budgets_left[call], (left) => `${formatCount(left)} of the budget left`],
      [turns.stopped_by[turn], (reason) => `the function stopped early: ${reasons[reason].meaning}`],
    ];
    const known = facts.filter(([value]) => value !== null).map(([value, describe]) => describe(value));
    return [
      line("The call to", calls.callees[call]),
      line(`at ${byProbe ? "probe" : "line offset"} ${calls.sites[call]} of`, calls.callers[call]),
      line(reasonOf(call).outcome === "inlined" ? "was inlined into" : "was not inlined into", hostOf(call)),
      element("p", {}, [`because ${reasonOf(call).meaning}`, ...known].join("; ") + "."),
    ];
  }
  const name = (id, suffix = "") => element("code", { title: names.readable[id] }, names.labels[id] + suffix);
  const number = (title, help, values) => ({
    title,
    help,
    kind: "number",
    key: (call) => values[call] ?? -1,
    show: (call) => (values[call] === null ? "–" : formatCount(values[call])),
  });
  const columns = [
    {
      title: "Callee",
      key: (call) => names.labels[calls.callees[call]],
      show: (call) => expander(names.labels[calls.callees[call]], () => detail(call)),
    },
    {
      title: "Call site",
      key: (call) => names.labels[calls.callers[call]],
      show: (call) => name(calls.callers[call], `:${calls.sites[call]}`),
    },
    { title: "Into", key: (call) => names.labels[hostOf(call)], show: (call) => name(hostOf(call)) },
    number("Count", "How often the call ran in this context", calls.counts),
    number("Size", "The callee's size, as the policy measures it", calls.sizes),
    number("Threshold", "The size or cost that the callee had to stay within", calls.thresholds),
    { title: "Verdict", kind: "verdict", key: (call) => calls.reasons[call], show: (call) => verdict(reasonOf(call)) },
  ];
  const filters = [
    ["all verdicts", () => true],
    ...["inlined", "refused"].map((outcome) => [outcome, (call) => reasonOf(call).outcome === outcome]),
    ...reasons.filter(isOfCalls).map((reason) => [`${reason.outcome}: ${reason.name}`, (call) => reasonOf(call) === reason]),
  ];
  const namesOf = (call) => [calls.callees[call], calls.callers[call], hostOf(call)];
  return listing(byId("decisions"), { title: "Each call", noun: "call", columns, rows, sortBy: 3, namesOf, filters, firstRows: 12 });
}
