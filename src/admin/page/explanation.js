// Draws an explanation as the steps that the request would take.

import { validityBadge } from "./certificates.js";
import { h } from "./dom.js";
import { statusBadge } from "./failures.js";
import { clock, count, percent } from "./format.js";
import {
  aside,
  code,
  endpointList,
  folded,
  hostName,
  problemDetail,
  searchLink,
  source,
  tableBadge,
} from "./parts.js";

/**
 * @import { Explanation, Outcome, Rule } from "./api.js"
 * @import { Child } from "./dom.js"
 */

/**
 * @param {Explanation} explanation
 * @param {number} nowMs
 */
export function explanation(
  { listener, certificate, rule, outcomes, nearMisses, moreNearMisses, notes },
  nowMs,
) {
  const misses = nearMisses.map((miss) =>
    h(
      "div",
      { class: "miss" },
      miss.rule && ruleLine(miss.rule),
      h("div", {}, miss.reason),
      source(miss.object),
    ),
  );
  return [
    card(
      ["Match ", h("span", { class: "muted" }, `as of ${clock(nowMs)} UTC`)],
      step("Listener", [
        h("b", {}, listener.name),
        " ",
        code(listener.address),
        " ",
        h("span", { class: "muted" }, listener.protocol),
      ]),
      step(
        "Certificate",
        certificate && [
          certificate.names.join(", "),
          " ",
          validityBadge(certificate, nowMs),
          aside(certificate.issuer),
        ],
      ),
      step(
        "Rule",
        rule
          ? [ruleLine(rule), source(rule.object), folded(rule.problems.map(problemDetail), 2)]
          : h("b", {}, "No rule matches"),
      ),
      step("Notes", notes.length > 0 && notes.map((note) => h("div", {}, note))),
    ),
    h(
      "div",
      { class: "outcomes" },
      outcomes.map((one) => outcome(one, outcomes.length > 1)),
    ),
    misses.length > 0 &&
      h(
        "section",
        { class: "card panel" },
        h("header", {}, h("h2", {}, "Near misses")),
        misses,
        moreNearMisses > 0 && aside(`and ${count(moreNearMisses)} more`),
      ),
  ];
}

/**
 * @param {Outcome} outcome
 * @param {boolean} isShare
 */
function outcome({ percent: share, via, filters, answer, backend, request }, isShare) {
  const head = request && [
    `${request.method} ${request.target}`,
    ...request.headers.map(([name, value]) => `${name}: ${value}`),
  ];
  return card(
    isShare ? `Outcome for ${percent(share)}` : "Outcome",
    step("Then", via.length > 0 && via.map(ruleLine)),
    step(
      "Filters",
      filters.length > 0 &&
        filters.map(({ description, effect }) => h("div", {}, description, aside(effect))),
    ),
    step(
      "Our answer",
      answer && [
        h("div", {}, answer.status ? statusBadge(answer.status) : "Closed:", " ", h("b", {}, answer.reason)),
        h("div", {}, answer.message),
        answer.location && code(`Location: ${answer.location}`),
      ],
    ),
    step(
      "Backend",
      backend && [
        h(
          "div",
          {},
          h("b", {}, searchLink("backends", backend.service)),
          " ",
          h("span", { class: "muted" }, backend.protocol),
        ),
        endpointList(backend),
      ],
    ),
    step("It gets", head && h("pre", {}, head.join("\n"))),
  );
}

/** @param {Rule} rule */
function ruleLine(rule) {
  return h(
    "div",
    {},
    h("b", {}, hostName(rule)),
    tableBadge(rule),
    " ",
    code(rule.match),
    " → ",
    rule.action,
  );
}

/**
 * @param {Child} title
 * @param {...Child} steps
 */
function card(title, ...steps) {
  return h(
    "section",
    { class: "card panel" },
    h("header", {}, h("h2", {}, title)),
    h("dl", { class: "facts steps" }, steps),
  );
}

/**
 * @param {string} name
 * @param {Child} body The step is left out without one.
 */
const step = (name, body) => body && [h("dt", {}, name), h("dd", {}, body)];
