// Refreshes the menu, the banner, and the parts of a page that are marked data-live. Everything
// works without it. It never moves what someone is about to click, and says "Paused" while it
// holds a page still.
"use strict";
const indicator = document.getElementById("pause");
const banner = document.getElementById("banner");
// A page that is not live names a smaller one that has its menu and banner.
const source = indicator.dataset.source ?? location.href;
const live = !indicator.dataset.source;
const interval = 3000;
// A finger gives no warning before it taps, so a tap this soon after the page has moved is ignored.
const settleTime = 600;

let paused = false;
let problem = "";
let touching = false;
let movedAt = -Infinity;

const aiming = () => !touching && document.querySelector("main :is(tbody, button, .button, .more a):hover") !== null;

const edited = (input) => (input.type === "checkbox" ? input.checked !== input.defaultChecked : input.value !== input.defaultValue);

const inUse = (part) =>
  part.matches(":focus-within") ||
  [...part.querySelectorAll("input")].some(edited) ||
  (!getSelection().isCollapsed && getSelection().containsNode(part, true));

const parts = () => [...document.querySelectorAll("[data-live]")];
const held = (part) => paused || aiming() || inUse(part);

function showState() {
  const state = problem || (parts().some(held) ? "Paused" : "Live");
  if (indicator.dataset.state !== state) indicator.textContent = indicator.dataset.state = state;
  indicator.hidden = !live && !problem;
  if (!aiming()) banner.style.height = "";
}

const layout = () => [...document.querySelectorAll("main :is(a, button)")].map((e) => e.href + e.getBoundingClientRect().top).join();

// Only the nodes that differ are replaced, so a button stays the same one while a time beside it counts on.
function patch(node, next) {
  const [before, after] = [[...node.childNodes], [...next.childNodes]];
  if (before.length !== after.length) return node.replaceChildren(...after);
  before.forEach((child, i) => (child.cloneNode().isEqualNode(after[i].cloneNode()) ? patch(child, after[i]) : child.replaceWith(after[i])));
}

async function refresh() {
  const response = await fetch(source, { headers: { "Toolgw-Refresh": "1" }, signal: AbortSignal.timeout(10000) });
  // A reload would drop a form that is being filled in or sent, without a word.
  if (response.status === 401) return live && !inUse(document.querySelector("main")) ? location.reload() : "Signed out";
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const update = (part) => patch(part, fresh.getElementById(part.id));
  const before = layout();
  // The banner is never held back. While someone is aiming it keeps its height, and covers what is below.
  if (aiming()) banner.style.height = `${banner.getBoundingClientRect().height}px`;
  update(banner);
  update(document.getElementById("menu"));
  parts().filter((part) => !held(part)).forEach(update);
  if (layout() !== before) movedAt = performance.now();
}

async function check() {
  if (document.hidden) return;
  problem = (await refresh().catch(() => "Out of date")) ?? "";
  showState();
}

async function tick() {
  await check();
  setTimeout(tick, interval);
}

for (const type of ["pointerdown", "pointerover"]) {
  document.addEventListener(type, (event) => (touching = event.pointerType === "touch"), true);
}
for (const type of ["pointerover", "pointerout", "focusin", "focusout", "input", "selectionchange"]) {
  document.addEventListener(type, () => setTimeout(showState));
}
document.addEventListener("click", (event) => {
  if (touching && performance.now() - movedAt < settleTime && event.target.closest("main")) event.preventDefault();
}, true);
document.addEventListener("visibilitychange", check);
indicator.addEventListener("click", () => {
  paused = live && !paused;
  showState();
});
showState();
setTimeout(tick, interval);
