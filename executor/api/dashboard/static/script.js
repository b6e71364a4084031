// Keeps a page up to date, and adds keyboard shortcuts and the theme switch. Every page and form works without it.
"use strict";

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
if (localStorage.executorTheme) root.dataset.theme = localStorage.executorTheme;

// Nodes with the same key are updated in place. A link or form whose target has changed gets a new key and is
// replaced, so that the focus never ends up on a different action.
const keyOf = (node) =>
  `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""} ${node.getAttribute?.("href") ?? ""}`;

const hasTypedText = (node) =>
  [...(node.querySelectorAll?.("input[name=reason]") ?? [])].some((input) => input.value !== input.defaultValue);

// Changes only what differs between two nodes. That keeps the focus, selected text and a click in progress.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // The user opens and closes a <details>, and the server does not know of it.
  if (old.nodeName === "DETAILS") fresh.toggleAttribute("open", old.open);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.hasAttribute("data-own")) return;

  const unused = new Map();
  for (const node of old.childNodes) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const node of [...unused.values()].flat()) {
    // A form whose action no longer applies stays while it has a typed reason, but cannot be sent.
    if (hasTypedText(node)) for (const button of node.querySelectorAll("button")) button.disabled = true;
    else node.remove();
  }
  // An element that is moved loses the focus. So elements that are in order stay, and text is inserted around them.
  let last = null;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    const wanted = kept ?? node;
    const next = last ? last.nextSibling : old.firstChild;
    const inOrder = kept?.nodeType === Node.ELEMENT_NODE && kept === (last ? last.nextElementSibling : old.firstElementChild);
    if (wanted !== next && !inOrder && !kept?.contains(document.activeElement)) old.insertBefore(wanted, next);
    last = wanted;
  }
}

function tenantMap(map) {
  const cells = [...map.querySelectorAll(".cells a")];
  const legend = JSON.parse(map.dataset.legend);
  let shown = map.dataset.states;
  let current = cells[0];
  current.tabIndex = 0;

  function describe({ target }) {
    if (target.title) byId("readout").textContent = target.title;
  }
  function verticalNeighbour(at, step) {
    const from = cells[at].getBoundingClientRect();
    let best;
    for (let index = at + step; cells[index]; index += step) {
      const { top, left } = cells[index].getBoundingClientRect();
      if (top === from.top) continue;
      if (best && top !== best.top) break;
      const distance = Math.abs(left - from.left);
      if (!best || distance < best.distance) best = { index, top, distance };
    }
    return best?.index;
  }
  map.addEventListener("mouseover", describe);
  map.addEventListener("focusin", (event) => {
    describe(event);
    current.tabIndex = -1;
    (current = event.target).tabIndex = 0;
  });
  map.addEventListener("keydown", (event) => {
    const move = {
      ArrowLeft: (at) => at - 1,
      ArrowRight: (at) => at + 1,
      ArrowUp: (at) => verticalNeighbour(at, -1),
      ArrowDown: (at) => verticalNeighbour(at, 1),
      Home: () => 0,
      End: () => cells.length - 1,
    }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    cells[move(cells.indexOf(current))]?.focus();
  });

  return function repaint() {
    const states = map.dataset.states;
    cells.forEach((cell, at) => {
      if (states[at] === shown[at]) return;
      const [kind, label] = legend[states[at]];
      cell.className = kind;
      cell.title = `${cell.title.slice(0, cell.title.lastIndexOf(": "))}: ${label}`;
    });
    shown = states;
    if (document.activeElement === current) describe({ target: current });
  };
}

// Updates the page. If that fails, returns the reason.
async function refresh(main) {
  const options = { headers: { "X-Refresh": "1" }, redirect: "manual", signal: AbortSignal.timeout(30_000) };
  const answer = await fetch(location.href, options);
  if (answer.type === "opaqueredirect" || answer.status === 401) return "Your session has ended. Reload the page to sign in again.";
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!answer.ok) return (page.getElementById("problem") ?? page.querySelector("h1"))?.textContent ?? `Error ${answer.status}`;
  morph(main, page.getElementById("main"));
  // The title has the state, so a new one means that the notice of the last action is out of date.
  if (document.title !== page.title) dropNotice();
  document.title = page.title;
}

// A notice's first line says what was done. Any further lines are warnings, and stay.
function dropNotice() {
  const notice = document.querySelector(".banner.notice:not([data-warnings])");
  if (!notice) return;
  notice.textContent = notice.textContent.split("\n").slice(1).join("\n");
  notice.toggleAttribute("data-warnings", true);
  if (!notice.textContent) notice.remove();
}

async function keepLive(main) {
  const repaint = byId("map") && tenantMap(byId("map"));
  let updatedAt = new Date();
  for (let took = 0; ; ) {
    // A page that is slow to render is refreshed less often.
    await new Promise((resolve) => setTimeout(resolve, Math.max(main.dataset.live * 1000, Math.min(took * 4, 10_000))));
    // A hidden tab gets no animation frames, so it waits here until it is visible.
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    const fault = await refresh(main).catch(() => "The server cannot be reached");
    took = performance.now() - began;
    repaint?.();
    if (!fault) updatedAt = new Date();
    const warning = fault ? `Not updated since ${updatedAt.toISOString().slice(11, 19)} UTC. ${fault}` : "";
    if (byId("stale").textContent !== warning) byId("stale").textContent = warning;
    byId("stale").hidden = !fault;
  }
}

// A control that has just appeared, with a page or in a refresh, cannot be what the user was aiming at. So it ignores
// the pointer for a moment. An animation does that without an attribute, which a refresh would remove.
const CONTROLS = "main button, main a.button";
new MutationObserver((changes) => {
  for (const node of changes.flatMap((change) => [...change.addedNodes])) {
    if (node.nodeType !== Node.ELEMENT_NODE) continue;
    for (const control of node.matches(CONTROLS) ? [node] : node.querySelectorAll(CONTROLS)) {
      control.animate({ pointerEvents: ["none", "none"] }, 500);
    }
  }
}).observe(root, { childList: true, subtree: true });
// The second click of a slow double click is ignored too.
addEventListener("click", (event) => event.detail > 1 && event.target.closest(CONTROLS) && event.preventDefault(), true);

addEventListener("DOMContentLoaded", () => {
  byId("theme").hidden = false;
  byId("theme").addEventListener("click", () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    localStorage.executorTheme = root.dataset.theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input") || !byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  // A double click must not trigger a schedule twice.
  let sent = -Infinity;
  addEventListener("submit", (event) => {
    if (event.timeStamp - sent < 1000) event.preventDefault();
    else sent = event.timeStamp;
  });
  if (byId("main").dataset.live) keepLive(byId("main"));
});
