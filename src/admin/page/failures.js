import { get } from "./api.js";
import { h } from "./dom.js";
import { clock, duration, relative } from "./format.js";
import { aside, badge, clipped, code, objectKey, searchLink, table } from "./parts.js";
import { explainButton, questionForFailure } from "./question.js";
import { listView } from "./view.js";

/** @import { Failure } from "./api.js" */

const COLUMNS = [
  { title: "Time (UTC)", class: "short" },
  { title: "Reason" },
  { title: "Request" },
  { title: "Backend" },
  { title: "Took", class: "number narrow" },
  { title: "Explain", class: "action", isUntitled: true },
];

export const failures = listView({
  name: "failures",
  title: "Failures",
  searchHint: "Reason, status, host, path or request id",
  whenEmpty: "No request has failed lately.",
  fetch: (query, signal) => get("page/failures", { ...query, first: "serverErrors" }, signal),
  draw: failureTable,
});

/**
 * @param {Failure[]} items
 * @param {number} nowMs
 */
export function failureTable(items, nowMs) {
  return table(
    "Failures",
    COLUMNS,
    items.map((failure) => row(failure, nowMs)),
  );
}

/**
 * @param {number} status
 */
export const statusBadge = (status) =>
  badge(String(status), status >= 500 ? "bad" : status >= 400 ? "warn" : "plain");

/**
 * @param {Failure} failure
 * @param {number} nowMs
 */
function row(failure, nowMs) {
  const { time, status, reason, detail, method, host, path, requestId, object, backend, endpoint } = failure;
  const question = questionForFailure(failure);
  return {
    key: `${time} ${requestId}`,
    cells: [
      // The list is fetched a moment after the time was.
      [
        h("time", { datetime: time, title: time }, clock(time)),
        aside(relative(time, Math.max(nowMs, Date.parse(time)))),
      ],
      [
        h(
          "div",
          {},
          !!status && statusBadge(status),
          " ",
          reason ? h("b", {}, searchLink("failures", reason)) : "The backend's answer",
        ),
        clipped(aside(detail)),
      ],
      [clipped(code([method, " ", h("b", {}, host), path])), clipped(aside(requestId))],
      [
        clipped(backend && searchLink("backends", backend)),
        clipped(aside([endpoint, object && objectKey(object)].filter(Boolean).join(" · "))),
      ],
      duration(failure.durationMs),
      question && explainButton(question),
    ],
  };
}
