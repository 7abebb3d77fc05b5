// Builds the page.

showHeading();
const links = [["Show in the flame graph", showFlame()]];
showBreakdowns();
showBudgets();
showJob();
if (data.decisions) links.push(["Show its inline decisions", showDecisions()]);
showFunctions(links);

for (const section of document.querySelectorAll("main > section")) {
  section.hidden = section.childElementCount === 0;
  if (!section.hidden) byId("contents").append(element("a", { href: `#${section.id}` }, section.dataset.title));
}
