import { get } from "./api.js";
import { h } from "./dom.js";
import {
  aside,
  clipped,
  code,
  hostName,
  ruleKey,
  ruleSources,
  stateWithProblems,
  table,
  tableBadge,
} from "./parts.js";
import { explainButton } from "./question.js";
import { listView } from "./view.js";

/** @import { ListedRule } from "./api.js" */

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
  searchHint: "URL, host, path, Service or object",
  whenEmpty: "No route is served.",
  fetch: (query, signal) => get("page/routes", query, signal),
  draw: (rules) => table("Routes", COLUMNS, rules.map(row)),
});

/** @param {ListedRule} rule */
function row(rule) {
  return {
    key: ruleKey(rule),
    cells: [
      [clipped(h("b", {}, hostName(rule)), tableBadge(rule)), clipped(code(rule.match))],
      [
        clipped(rule.action.split("; ").map((share) => h("div", {}, share))),
        clipped(aside(rule.filters.join(" · "))),
      ],
      ruleSources(rule),
      stateWithProblems(rule),
      rule.example && explainButton(rule.example),
    ],
  };
}
