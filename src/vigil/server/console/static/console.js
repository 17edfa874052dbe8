// Every page works without this script; it adds refreshing, confirming, copying and more care with taps.
"use strict";

const REFRESH_MS = 2000;

// Replaces the element that has `data-refresh` with its twin from that address.
async function refresh() {
  const shown = document.querySelector("[data-refresh]");
  if (!shown) return;
  const response = await fetch(shown.dataset.refresh, {
    headers: { "Vigil-Refresh": "1" },
    signal: AbortSignal.timeout(10000),
  });
  if (response.redirected) return location.reload(); // signed out
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.title) document.title = page.title;
  const fresh = page.getElementById(shown.id);
  if (shown.isEqualNode(fresh) || isInUse(shown)) return;
  const focused = shown.contains(document.activeElement) && document.activeElement;
  const twins = (root) => [...root.querySelectorAll("a")].filter((a) => a.href === focused.href);
  const place = focused ? twins(shown).indexOf(focused) : -1;
  keepingButtonsSafe(() => shown.replaceWith(fresh));
  if (focused) twins(fresh)[place]?.focus({ preventScroll: true });
}

// Replacing it now would swallow a click or drop a selection.
function isInUse(element) {
  const selection = getSelection();
  return element.matches(":active") || (!selection.isCollapsed && element.contains(selection.anchorNode));
}

async function keepRefreshing() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    const failed = await refresh().then(() => false, () => true);
    keepingButtonsSafe(() => (document.getElementById("offline").hidden = !failed));
  }
}

keepRefreshing();

// The style sheet keeps the pointer off a form's buttons until their `settle` animation has ended.
const waits = () => document.getAnimations().filter((each) => each.animationName === "settle");

function waitAgain() {
  for (const wait of waits()) wait.currentTime = 0;
}

// A button that `change` moves may end up under a finger that was aimed at something else.
function keepingButtonsSafe(change) {
  const places = () => waits().map((wait) => wait.effect.target.getBoundingClientRect().top).join();
  const before = places();
  change();
  if (places() !== before) waitAgain();
}

// The page has come into view: from the history, another tab or another app.
for (const name of ["pageshow", "visibilitychange", "focus"]) addEventListener(name, waitAgain);
// A link may scroll the page, and a note brings up a phone's keyboard.
addEventListener("click", (event) => event.target.closest("a, textarea") && waitAgain());
// However long a run of taps goes on, none of them is a decision.
addEventListener("pointerdown", () => waits().some((wait) => wait.playState === "running") && waitAgain());

// A second click would be refused as a second review, or would make a second webhook.
let sending = false;
addEventListener("pageshow", () => (sending = false));
addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (sending || (question && !confirm(question))) return event.preventDefault();
  sending = true;
  setTimeout(() => (sending = false), 5000);
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}
