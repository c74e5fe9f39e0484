// Refreshes the overview periodically. Every page also works without JavaScript.
const intervalMs = 2000;

// Replacing <main> would discard a click in progress, the keyboard focus or a text selection.
function isUserInteracting() {
  return document.querySelector("main :is(a, button):active, main :focus-visible") || !getSelection().isCollapsed;
}

async function refreshOverview() {
  const offline = document.getElementById("offline");
  try {
    if (document.hidden) return;
    const response = await fetch(location.origin, { signal: AbortSignal.timeout(5 * intervalMs) });
    const newMain = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    offline.hidden = newMain !== null;
    if (newMain && !isUserInteracting()) document.querySelector("main").replaceWith(newMain);
  } catch {
    offline.hidden = false;
  } finally {
    setTimeout(refreshOverview, intervalMs);
  }
}

setTimeout(refreshOverview, intervalMs);
