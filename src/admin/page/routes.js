import { get } from "./api.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import {
  aside,
  clipped,
  code,
  hostName,
  problemDetail,
  ruleKey,
  source,
  stateBadge,
  table,
  tableBadge,
} from "./parts.js";
import { explainButton, questionForRule } from "./question.js";
import { listView } from "./view.js";

/** @import { Rule } from "./api.js" */

const COLUMNS = [
  { title: "Host and match" },
  { title: "Goes to" },
  { title: "Source" },
  { title: "State" },
  { title: "Explain", class: "action", isUntitled: true },
];

export const routes = listView({
  name: "routes",
  title: "Routes",
  searchHint: "Host, path, Service or object",
  whenEmpty: "No route is served.",
  fetch: (query, signal) => get("page/routes", query, signal),
  draw: (rules) => table("Routes", COLUMNS, rules.map(row)),
});

/** @param {Rule} rule */
function row(rule) {
  return {
    key: ruleKey(rule),
    cells: [
      [clipped(h("b", {}, hostName(rule)), tableBadge(rule)), clipped(code(rule.match))],
      [
        clipped(rule.action.split("; ").map((share) => h("div", {}, share))),
        clipped(aside(rule.filters.join(" · "))),
      ],
      source(rule.object),
      state(rule),
      explainButton(questionForRule(rule)),
    ],
  };
}

/** @param {Rule} rule */
function state({ verdict, problems }) {
  const label =
    verdict === "served" ? h("span", { class: "state good" }, verdict) : verdict && stateBadge(verdict);
  const [worst, ...others] = problems;
  if (!worst) return label;
  const summary = others.length ? `${worst.reason} and ${plural(others.length, "other")}` : worst.reason;
  return [label, h("details", {}, h("summary", {}, summary), problems.map(problemDetail))];
}
