// Refreshes the parts of a page that are marked data-live. Everything works without it.
"use strict";
const pause = document.getElementById("pause");
let paused = false;

function showState(state) {
  pause.textContent = state;
  pause.dataset.state = state;
}

// A part is left alone while someone is about to click in it, or is selecting its text.
const inUse = (part) =>
  part.matches(":focus-within") || part.querySelector("tbody:hover") ||
  (!getSelection().isCollapsed && getSelection().containsNode(part, true));

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (paused) return;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next && !inUse(part) && !next.isEqualNode(part)) part.replaceWith(next);
  }
  showState("Live");
}

async function tick() {
  if (!paused && !document.hidden) await refresh().catch(() => showState("Out of date"));
  setTimeout(tick, 3000);
}

if (pause) {
  pause.hidden = false;
  pause.title = "Pause or resume the refreshing of this page";
  pause.addEventListener("click", () => showState((paused = !paused) ? "Paused" : "Live"));
  showState("Live");
  setTimeout(tick, 3000);
}
