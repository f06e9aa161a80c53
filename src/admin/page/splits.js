import { get } from "./api.js";
import { h, svg } from "./dom.js";
import { percent, relative } from "./format.js";
import {
  TRAFFIC_COLUMNS,
  badge,
  clipped,
  code,
  hostName,
  ruleKey,
  ruleSources,
  table,
  tableBadge,
  trafficCells,
} from "./parts.js";
import { explainButton } from "./question.js";
import { Meter } from "./traffic.js";
import { listView } from "./view.js";

/** @import { Progress, Rule, RouteStatus, Share, Split } from "./api.js" */

const COLUMNS = [{ title: "Goes to" }, { title: "Share", class: "number" }, ...TRAFFIC_COLUMNS];
const COLOURS = 5;

const meter = new Meter();

export const splits = listView({
  name: "splits",
  title: "Splits",
  searchHint: "Host, revision or object",
  whenEmpty: "No route splits its traffic.",
  fetch: (query, signal) => get("page/splits", query, signal),
  draw(items, nowMs) {
    const totals = items.flatMap(({ rule, shares }) =>
      shares.map((share, index) => /** @type {const} */ ([shareKey(rule, share, index), share])),
    );
    meter.add(nowMs, new Map(totals));
    return h(
      "div",
      { class: "splits" },
      items.map((split) => card(split, nowMs)),
    );
  },
});

/** @param {Share[]} shares */
export function shareBar(shares) {
  let start = 0;
  const pieces = shares.map((share, index) => {
    const x = `${start}%`;
    start += share.percent;
    return svg("rect", { class: colour(index), x, width: `${share.percent}%`, height: "100%" });
  });
  return svg("svg", { class: "bar", "aria-hidden": "true" }, pieces);
}

/**
 * @param {string} text
 * @param {number} index Of its piece in the bar.
 */
export const shareLabel = (text, index) => h("span", { class: `series ${colour(index)}` }, text);

/** @param {RouteStatus | null} status */
export function readiness(status) {
  const ready = readyCondition(status);
  if (!ready?.reason) return null;
  if (ready.status === "False") return badge(ready.reason, "bad");
  if (ready.status === "Unknown" || ready.reason === "RolloutPaused") return badge(ready.reason, "warn");
  return badge(ready.reason, ready.reason === "RollingOut" ? "info" : "good");
}

/** @param {RouteStatus | null} status */
const readyCondition = (status) => status?.conditions?.find(({ type }) => type === "Ready");

/** @param {number} index */
const colour = (index) => `share-${index % COLOURS}`;

/**
 * @param {Rule} rule
 * @param {Share} share
 * @param {number} index Two shares may go to the same Service.
 */
const shareKey = (rule, share, index) => `${ruleKey(rule)} ${index} ${share.action}`;

/**
 * @param {Split} split
 * @param {number} nowMs
 */
function card({ rule, shares, status }, nowMs) {
  const rows = shares.map((share, index) => ({
    key: share.action,
    cells: [
      clipped(shareLabel(share.action, index)),
      h("b", {}, percent(share.percent)),
      ...trafficCells(share, meter.rate(shareKey(rule, share, index))),
    ],
  }));
  return h(
    "article",
    { class: "card split", "data-key": ruleKey(rule) },
    h(
      "header",
      {},
      h("div", {}, clipped(h("h2", {}, hostName(rule), tableBadge(rule))), clipped(code(rule.match))),
      h("div", {}, ruleSources(rule)),
      h("div", { class: "verdict" }, readiness(status), rule.example && explainButton(rule.example)),
    ),
    shareBar(shares),
    table(`Shares of ${hostName(rule)}`, COLUMNS, rows),
    status &&
      h(
        "ul",
        { class: "events" },
        events(status, nowMs).map((event) => h("li", {}, event)),
      ),
  );
}

/**
 * @param {RouteStatus} status
 * @param {number} nowMs
 */
function events(status, nowMs) {
  const { configurations = [], aborted = [], waiting } = status;
  const ready = readyCondition(status);
  return [
    ready?.status !== "True" && ready?.message,
    ...configurations.map((progress) => rollout(progress, nowMs)),
    ...aborted.map(({ revisionName, time, message }) => [
      badge("aborted", "bad"),
      ` ${revisionName}, ${relative(time, nowMs)}: ${message}`,
    ]),
    waiting && [badge("waiting", "warn"), ` for ${waiting.target}, since ${relative(waiting.since, nowMs)}`],
  ].filter(Boolean);
}

/**
 * @param {Progress} progress
 * @param {number} nowMs
 */
function rollout({ name, stages = [], since }, nowMs) {
  const newest = stages.at(-1);
  if (!newest || stages.length < 2) return null;
  return [
    h("progress", { max: 100, value: newest.percent, "aria-label": `Rollout of ${name}` }),
    ` ${newest.revisionName} has ${percent(newest.percent)} of ${name}`,
    h("span", { class: "muted" }, since ? ` · last step ${relative(since, nowMs)}` : " · not moving"),
  ];
}
