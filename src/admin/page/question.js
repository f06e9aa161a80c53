// A request to explain, and how to make one up from a row.

import { h } from "./dom.js";

/** @import { Failure, Rule } from "./api.js" */

/** @typedef {{url: string, method?: string, headers?: string, listener?: string}} Question */

const CONDITION = / if (method|host|header|query) (?:(\S+) )?is (?:present|"([^"\\]*)")/g;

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
 * A request that the rule is likely to match. A regex is followed only as far as it is literal.
 * @param {Rule} rule
 * @returns {Question}
 */
export function questionForRule({ table, host, match }) {
  const literal = match.startsWith("regex ") ? /\/[\w\-/.~%]*?(?=\.?[*+?{]|[^\w\-/.~%]|$)/ : /\/\S*/;
  const path = literal.exec(match.split(" if ")[0] ?? "")?.[0] ?? "/";
  const query = new URLSearchParams();
  const headers = [];
  let authority = host && host !== "*" ? host.replace(/^\*/, "any") : "any.invalid";
  let method = "GET";
  for (const [, subject, name = "", value = "any"] of match.matchAll(CONDITION)) {
    if (subject === "method") method = value;
    else if (subject === "host") authority = value;
    else if (subject === "header") headers.push(`${name}: ${value}`);
    else query.append(name.replaceAll('"', ""), value);
  }
  const url = `http://${authority}${path}${query.size ? `?${query}` : ""}`;
  return { url, method, headers: headers.join("\n"), listener: table };
}

/**
 * @param {Failure} failure
 * @returns {Question | null} Null if the request was too broken to have an address.
 */
export function questionForFailure({ method, scheme, host, path }) {
  if (!host || !path?.startsWith("/")) return null;
  return { url: `${scheme ?? "http"}://${host}${path}`, method: method ?? "GET" };
}
