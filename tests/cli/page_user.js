// Runs before the page's own scripts, and gives tests the means to act as a user and to say what they see.

const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(`blocked ${event.blockedURI}`));

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((found) => found.textContent);
const click = (selector, text) => all(selector).find((found) => found.textContent === text).click();

function press(selector, ...keys) {
  one(selector).focus();
  keys.forEach((key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })));
}

function type(selector, text) {
  one(selector).value = text;
  one(selector).dispatchEvent(new Event(one(selector).matches("select") ? "change" : "input"));
}

/** Each frame's name, with its width as a whole percentage of the graph's. */
const frameWidths = () =>
  Object.fromEntries(
    all(".frame").map((frame) => [frame.ariaLabel, Math.round((100 * frame.offsetWidth) / one("#flame").clientWidth)]),
  );

/** Replaces the page with the result of `look`, for `--dump-dom` to print. */
function observe(look) {
  let seen = null;
  try {
    seen = look();
  } catch (error) {
    errors.push(error.stack);
  }
  const result = document.createElement("script");
  result.type = "application/json";
  result.textContent = JSON.stringify({ seen, errors }).replaceAll("<", "\\u003c");
  document.documentElement.replaceChildren(result);
}
