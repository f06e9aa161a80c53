// Shortcuts. index.html lists them for the reader.

import { find } from "./dom.js";

const content = find("#content", HTMLElement);
const help = find("#help", HTMLElement);

/** @param {Record<string, () => void>} more By `KeyboardEvent.key`. */
export function listenForKeys(more) {
  const actions = new Map(
    Object.entries({
      j: () => moveRow(1),
      k: () => moveRow(-1),
      e: () => click(document.activeElement?.closest("article") ?? currentRow(), "[data-question]"),
      "]": () => click(document, "[rel=next]"),
      "[": () => click(document, "[rel=prev]"),
      "?": () => help.togglePopover(),
      ...more,
    }),
  );
  document.addEventListener("keydown", (event) => {
    // Some layouts type brackets with AltGr, which also reports Ctrl and Alt.
    const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isChord || event.isComposing) return;
    const isInField = event.target instanceof Element && event.target.matches("input, textarea, select");
    const action = isInField ? event.key === "Escape" && leaveField : actions.get(event.key);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

const leaveField = () => content.focus({ preventScroll: true });

const currentRow = () => document.activeElement?.closest("[data-row]");

/** @param {number} step */
function moveRow(step) {
  const rows = [...content.querySelectorAll("[data-row]")];
  const current = currentRow();
  const next = rows[current ? rows.indexOf(current) + step : 0];
  if (!(next instanceof HTMLElement)) return;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

/**
 * @param {ParentNode | null | undefined} scope
 * @param {string} selector
 */
function click(scope, selector) {
  const element = scope?.querySelector(selector);
  if (element instanceof HTMLElement) element.click();
}
