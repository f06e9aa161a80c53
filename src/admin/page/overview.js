import { get } from "./api.js";
import { availability } from "./backends.js";
import { validity, validityBadge } from "./certificates.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { failureTable } from "./failures.js";
import { count, duration, percent, plural, rough } from "./format.js";
import {
  aside,
  badge,
  clipped,
  code,
  folded,
  hostName,
  objectKey,
  objectName,
  ruleKey,
  searchLink,
  stateBadge,
} from "./parts.js";
import { href } from "./place.js";
import { readiness, shareBar, shareLabel } from "./splits.js";
import { empty } from "./view.js";

/**
 * @import { Backend, Overview, ServedCertificate, Split, Troubled } from "./api.js"
 * @import { Child } from "./dom.js"
 */

const WORST = 3;

/** @type {import("./chart.js").Chart[]} */
const CHARTS = [
  {
    title: "Requests",
    format: rough,
    series: [{ field: "requests", label: "a second", tone: "info", isFilled: true }],
  },
  {
    title: "Errors a second",
    format: rough,
    series: [
      { field: "serverErrors", label: "server", tone: "bad", isFilled: true },
      { field: "clientErrors", label: "client", tone: "share-3" },
    ],
  },
  {
    title: "Latency",
    format: duration,
    series: [
      { field: "p50", label: "p50", tone: "share-1" },
      { field: "p95", label: "p95", tone: "share-0" },
      { field: "p99", label: "p99", tone: "share-2" },
    ],
  },
];

/** @type {import("./view.js").View} */
export const overview = {
  name: "overview",
  title: "Overview",
  async load({ overview, traffic, signal }) {
    // The lists come worst first, so their heads are enough.
    const [problems, backends, certificates, splits, failures] = await Promise.all([
      get("page/problems", { limit: WORST + 1 }, signal),
      get("page/backends", { limit: WORST + 1 }, signal),
      get("page/certificates", { limit: WORST + 1 }, signal),
      get("page/splits", { limit: 2 }, signal),
      get("page/failures", { limit: 5, first: "serverErrors" }, signal),
    ]);
    const nowMs = overview.timeMs;
    const troubled = backends.items.filter(({ needsAttention }) => needsAttention);
    const expiring = certificates.items.filter((one) => validity(one, nowMs).tone !== "good");
    const concerns = [
      ...worst("backends", troubled.map(backendConcern)),
      ...worst("problems", problems.items.map(objectConcern)),
      ...worst(
        "certificates",
        expiring.map((one) => certificateConcern(one, nowMs)),
      ),
    ];
    const panels = [
      CHARTS.map((one) => chart(one, traffic.intervals, nowMs)),
      panel(
        "Needs attention",
        null,
        list(concerns, "No trouble with an object, a backend or a certificate."),
      ),
      panel(
        "Splits",
        more("splits", splits.total),
        list(splits.items.map(splitSummary), "No route splits its traffic."),
      ),
      panel("This replica", null, facts(overview)),
    ];
    return {
      content: [
        h("div", { class: "panels" }, panels),
        h("header", { class: "heading" }, h("h2", {}, "Recent failures"), more("failures", failures.total)),
        failures.items.length ? failureTable(failures.items, nowMs) : empty("No request has failed lately."),
      ],
    };
  },
};

/**
 * @param {string} title
 * @param {Child} link
 * @param {Child} body
 */
const panel = (title, link, body) =>
  h("section", { class: "card panel" }, h("header", {}, h("h2", {}, title), link), body);

/**
 * @param {string} view
 * @param {number} total
 */
const more = (view, total) => total > 0 && h("a", { href: href({ view }) }, `See all ${count(total)}`);

/**
 * @param {Child[]} items
 * @param {string} whenEmpty
 */
const list = (items, whenEmpty) =>
  items.length ? h("ul", {}, items) : h("p", { class: "muted" }, whenEmpty);

/**
 * The first few, and a sign if there are more.
 * @param {string} view
 * @param {Child[]} concerns
 */
function worst(view, concerns) {
  if (concerns.length <= WORST) return concerns;
  return [
    ...concerns.slice(0, WORST),
    h("li", { class: "aside" }, h("a", { href: href({ view }) }, `More ${view}`)),
  ];
}

/**
 * @param {string} key
 * @param {Child} link
 * @param {string} remark
 * @param {Child} state
 */
function concern(key, link, remark, state) {
  return h(
    "li",
    { class: "spread", "data-key": key },
    clipped(link, " ", h("span", { class: "muted" }, remark)),
    state,
  );
}

/** @param {Backend} backend */
function backendConcern(backend) {
  const { service, isFailing, available, endpointCount, endpoints } = backend;
  const link = searchLink("backends", service);
  if (isFailing) return concern(service, link, "server errors", badge("failing", "bad"));
  // The least healthy endpoint comes first.
  const state = available === endpointCount && endpoints[0]?.state;
  if (state) return concern(service, link, "an endpoint", badge(state, "warn"));
  return concern(service, link, "endpoints available", availability(backend));
}

/** @param {Troubled} troubled */
function objectConcern({ object, verdict, problems }) {
  const link = searchLink("problems", objectKey(object), objectName(object));
  return concern(objectKey(object), link, problems[0]?.reason ?? object.kind, stateBadge(verdict));
}

/**
 * @param {ServedCertificate} certificate
 * @param {number} nowMs
 */
function certificateConcern(certificate, nowMs) {
  const name = certificate.names[0] ?? certificate.subject ?? "";
  return concern(
    `${name} ${certificate.secret}`,
    searchLink("certificates", name),
    "certificate",
    validityBadge(certificate, nowMs),
  );
}

/** @param {Split} split */
function splitSummary({ rule, shares, status }) {
  const labels = shares.map((share, index) => shareLabel(`${percent(share.percent)} ${share.action}`, index));
  return h(
    "li",
    { "data-key": ruleKey(rule) },
    h(
      "div",
      { class: "spread" },
      clipped(searchLink("splits", rule.host ?? objectKey(rule.object), hostName(rule))),
      readiness(status),
    ),
    shareBar(shares),
    clipped(aside(labels)),
  );
}

/** @param {Overview} overview */
function facts({ objects, openConnections, requests, serverErrors, listeners }) {
  /** @type {(term: string, value: Child) => Child} */
  const fact = (term, value) => [h("dt", {}, term), h("dd", {}, value)];
  return h(
    "dl",
    { class: "facts" },
    fact(
      "Objects",
      `${count(objects.served)} served, ${count(objects.degraded)} degraded, ${count(objects.refused)} refused`,
    ),
    fact("Requests", `${count(requests)}, with ${plural(serverErrors, "server error")}`),
    fact("Connections", `${count(openConnections)} open`),
    fact(
      "Listeners",
      folded(
        listeners.map(({ name, address }) =>
          h("div", {}, code(address), " ", h("span", { class: "muted" }, name)),
        ),
        3,
      ),
    ),
  );
}
