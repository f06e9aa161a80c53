// The bar at the top: the views, the state of the process, and whether what is shown is current.

import { find, h, patch } from "./dom.js";
import { count } from "./format.js";
import { badge } from "./parts.js";
import { href } from "./place.js";

/**
 * @import { Overview } from "./api.js"
 * @import { View } from "./view.js"
 */

const nav = find("#views", HTMLElement);
const process = find("#process", HTMLElement);
const notice = find("#notice", HTMLElement);

/**
 * @param {View[]} views
 * @param {View} current
 * @param {Overview | null} overview
 */
export function drawViews(views, current, overview) {
  const { degraded = 0, refused = 0 } = overview?.objects ?? {};
  const severe = refused + (overview?.staleSources ?? 0);
  const troubled = degraded + severe > 0 && [" ", badge(count(degraded + severe), severe ? "bad" : "warn")];
  const links = views.map((view, index) =>
    h(
      "a",
      {
        href: href({ view: view.name }),
        "aria-current": view === current ? "page" : null,
        "aria-keyshortcuts": index + 1,
      },
      view.title,
      view.name === "problems" && troubled,
    ),
  );
  patch(nav, links);
}

/** @param {Overview | null} overview Null while the proxy does not answer. */
export function drawProcess(overview) {
  if (!overview) return patch(process, h("span", { class: "state bad" }, "unreachable"));
  const { stage, leader, version, staleSources } = overview;
  patch(
    process,
    h(
      "span",
      { class: `state ${stage === "ready" && !staleSources ? "good" : "warn"}` },
      staleSources ? `${stage}, stale` : stage,
    ),
    h("span", { class: "muted" }, leader ? `leader · ${version}` : version),
  );
}

/**
 * @param {string} text Empty for none.
 * @param {"bad" | "info"} [tone]
 */
export function drawNotice(text, tone = "info") {
  notice.className = `notice ${tone}`;
  patch(notice, text);
}
