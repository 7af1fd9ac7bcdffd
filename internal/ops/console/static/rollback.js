// Warns when a rollback's page gets no further. The gateway adds a row or a sign of life to the table
// every second, so silence means that it has died, hangs or cannot be reached.
"use strict";
{
  const warning = document.getElementById("silent");
  const patience = 5000;
  let children = 0;
  let heardAt = performance.now();

  const watch = setInterval(() => {
    const now = document.querySelector("tbody")?.childElementCount ?? 0;
    if (now !== children) [children, heardAt] = [now, performance.now()];
    const ended = document.getElementById("result") !== null;
    const broken = document.readyState !== "loading";
    warning.hidden = ended || !(broken || performance.now() - heardAt > patience);
    if (ended || broken) clearInterval(watch);
  }, 250);

  // The report answers a post. Reloading it must show the plan, and must not roll back again.
  history.replaceState(null, "", location.href);
}
