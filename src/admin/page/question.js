// A request to explain, as a button of a row and as a link.

import { h } from "./dom.js";
import { currentFields } from "./place.js";

/** @import { Failure, Question } from "./api.js" */

/**
 * explain.js answers the click. It is not a link, since headers stay out of the URL.
 * @param {Question} question
 */
export function explainButton(question) {
  return h(
    "button",
    { type: "button", class: "quiet", "data-question": JSON.stringify(question) },
    "Explain",
  );
}

/**
 * @param {Failure} failure
 * @returns {Question | null} Null if the request was too broken to have an address.
 */
export function questionForFailure({ method, scheme, host, path, listener }) {
  if (!host || !path?.startsWith("/")) return null;
  return { url: `${scheme ?? "http"}://${host}${path}`, method: method ?? "GET", listener };
}

/**
 * Leaves out the parts of a request that often hold credentials: the headers, the user, the query
 * and path parameters.
 * @param {Question} question
 */
export function questionLink({ url, method, client, listener }) {
  const plain = url
    .replace(/^([^/]*\/\/)[^/]*@/, "$1")
    .replace(/[?#].*/s, "")
    .replace(/;[^/]*/g, "");
  const fields = new URLSearchParams({ url: plain });
  for (const [name, value] of Object.entries({ method, client, listener })) {
    if (value) fields.set(name, value);
  }
  return `#explain?${fields}`;
}

/** @returns {Question | null} The question in the page's address. */
export function linkedQuestion() {
  const fields = currentFields();
  const [url, method = "", client = "", listener] = ["url", "method", "client", "listener"].map(
    (name) => fields.get(name) ?? "",
  );
  return url ? { url, method, client, listener } : null;
}
