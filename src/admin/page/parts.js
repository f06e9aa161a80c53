// The pieces that several views draw.

import { h } from "./dom.js";
import { NOTHING, count, percent, plural, rough } from "./format.js";
import { href } from "./place.js";

/**
 * @import { Endpoint, ListedRule, Problem, Rule, Source } from "./api.js"
 * @import { Child } from "./dom.js"
 * @import { Rate } from "./traffic.js"
 */

/**
 * @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone
 * @typedef {{title: string, class?: string, isUntitled?: boolean}} Column
 * @typedef {{key: string, cells: Child[]}} Row
 */

/** @satisfies {Record<string, Tone>} */
const TONES = {
  served: "good",
  degraded: "warn",
  refused: "bad",
  note: "plain",
  warning: "warn",
  error: "bad",
  stale: "bad",
};

/** @type {Record<string, Tone>} Any other state of an endpoint is bad. */
const ENDPOINT_TONES = { healthy: "good", unknown: "plain", warming: "warn" };

const ENDPOINTS_SHOWN = 4;

/**
 * @param {string} label
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
export function table(label, columns, rows) {
  const headings = columns.map(({ title, class: name, isUntitled }) =>
    h("th", { scope: "col", class: name }, isUntitled ? h("span", { class: "unseen" }, title) : title),
  );
  const body = rows.map(({ key, cells }) =>
    h(
      "tr",
      { "data-key": key, "data-row": "", tabindex: -1 },
      // In a narrow window there is no heading row, and each cell shows its label.
      columns.map(({ title, class: name, isUntitled }, index) =>
        h("td", { class: name, "data-label": isUntitled ? null : title }, cells[index]),
      ),
    ),
  );
  return h(
    "table",
    { class: "card", "aria-label": label },
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, body),
  );
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, text);

/** @param {keyof TONES} state */
export const stateBadge = (state) => badge(state, TONES[state]);

/** @param {Child} text A quieter line under the main one. */
export const aside = (text) => text && h("div", { class: "aside" }, text);

/** @param {Child} text */
export const code = (text) => h("code", {}, text);

/**
 * Text that may be too long to show whole until its row has the focus.
 * @param {...Child} children
 */
export const clipped = (...children) => h("div", { class: "clipped" }, children);

/**
 * A link to the entries that have exactly this name.
 * @param {string} view
 * @param {string} name
 * @param {Child} [text]
 */
export const searchLink = (view, name, text = name) => h("a", { href: href({ view, q: `"${name}"` }) }, text);

/**
 * Shows the first few, and the rest on request.
 * @param {Child[]} items
 * @param {number} shown
 */
export function folded(items, shown) {
  if (items.length <= shown + 1) return items;
  const summary = h("summary", {}, `${count(items.length - shown)} more`);
  return [items.slice(0, shown), h("details", {}, summary, items.slice(shown))];
}

/** @param {Source} object */
export const objectName = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

/** @param {Source} object */
export const objectKey = (object) => `${object.kind} ${objectName(object)}`;

/** @param {Rule} rule */
export const ruleKey = (rule) => [rule.table, rule.host, rule.match, objectKey(rule.object)].join(" ");

/** @param {Rule} rule */
export const hostName = ({ host }) => host ?? "Default backend";

/** @param {Rule} rule */
export const tableBadge = (rule) => rule.table !== "public" && [" ", badge(rule.table, "plain")];

/** @param {Source} object */
const routeName = ({ kind, namespace, name }) => `${kind} ${namespace ?? ""}/${name}`;

/** @param {ListedRule} rule */
export const ruleSources = ({ object, canary }) => [
  source(object),
  aside(canary && ["Canary: ", searchLink("routes", canary)]),
];

/** @param {Source} object */
export function source(object) {
  const { file, line } = object;
  const suffix = line ? `:${line}` : "";
  return [
    clipped(
      h("span", { class: "muted" }, object.kind),
      " ",
      searchLink("routes", routeName(object), objectName(object)),
    ),
    file && h("div", { class: "aside", title: file + suffix }, file.split("/").at(-1), suffix),
  ];
}

/**
 * @param {Problem} problem
 */
export function problemDetail({ severity, reason, field, message, fix }) {
  return h(
    "div",
    { class: "problem" },
    h(
      "div",
      {},
      stateBadge(severity),
      " ",
      h("b", {}, reason),
      field && [" ", h("code", { class: "muted" }, field)],
    ),
    h("div", {}, message),
    aside(fix && `Fix: ${fix}`),
  );
}

/**
 * @param {{endpoints: Endpoint[], endpointCount: number}} backend
 */
export function endpointList({ endpoints, endpointCount }) {
  if (endpointCount === 0) return h("span", { class: "muted" }, "No ready endpoint");
  const unlisted = endpointCount - endpoints.length;
  return folded(
    [...endpoints.map(endpoint), unlisted > 0 && aside(`and ${count(unlisted)} not listed`)].filter(Boolean),
    ENDPOINTS_SHOWN,
  );
}

/** @param {Endpoint} endpoint */
function endpoint({ address, zone, state, ejections, returnsInSeconds }) {
  const remarks = [
    zone,
    ejections > 0 && plural(ejections, "ejection"),
    returnsInSeconds !== null && `back in ${Math.ceil(returnsInSeconds)} s`,
  ];
  return h(
    "div",
    { class: "endpoint", "data-key": address },
    h("span", { class: `state ${ENDPOINT_TONES[state] ?? "bad"}` }, state),
    code(address),
    h("span", { class: "muted" }, remarks.filter(Boolean).join(" · ")),
  );
}

/** @type {Column[]} */
export const TRAFFIC_COLUMNS = [
  { title: "Requests", class: "number" },
  { title: "Server errors", class: "number" },
];

/**
 * The cells under {@link TRAFFIC_COLUMNS}: the recent rate, with the total beneath.
 * @param {{requests: number, serverErrors: number}} totals
 * @param {Rate | null} rate
 */
export function trafficCells({ requests, serverErrors }, rate) {
  const errors = rate?.errorPercent ?? null;
  return [
    [h("div", {}, rate ? `${rough(rate.perSecond)}/s` : NOTHING), aside(`${count(requests)} in all`)],
    [
      h("div", { class: errors ? "alarm" : null }, errors === null ? NOTHING : percent(errors)),
      aside(`${count(serverErrors)} in all`),
    ],
  ];
}

/** @param {Pick<Rule, "verdict" | "problems">} item */
export function stateWithProblems({ verdict, problems }) {
  const label =
    verdict === "served" ? h("span", { class: "state good" }, verdict) : verdict && stateBadge(verdict);
  const [worst, ...others] = problems;
  if (!worst) return label;
  const summary = others.length ? `${worst.reason} and ${plural(others.length, "other")}` : worst.reason;
  return [label, h("details", {}, h("summary", {}, summary), problems.map(problemDetail))];
}
