// Keeps a refresh from moving the row that the reader is about to click.

let isTouch = false;

// A touch leaves `:hover` behind, though nothing points there.
for (const type of /** @type {const} */ (["pointerdown", "pointermove"]))
  addEventListener(type, (event) => (isTouch = event.pointerType === "touch"), { passive: true });

/**
 * Whether the pointer is over a row, and the new content adds, removes or reorders rows.
 * @param {Element} shown
 * @param {Element} next
 */
export function wouldMoveRowUnderPointer(shown, next) {
  if (isTouch || !shown.querySelector("[data-key]:hover")) return false;
  return keys(shown) !== keys(next);
}

/** @param {Element} parent */
const keys = (parent) =>
  JSON.stringify(Array.from(parent.querySelectorAll("[data-key]"), (row) => row.getAttribute("data-key")));
