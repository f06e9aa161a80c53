import { get } from "./api.js";
import { h } from "./dom.js";
import { clipped, folded, objectKey, problemDetail, source, stateBadge, table } from "./parts.js";
import { listView } from "./view.js";

const COLUMNS = [
  { title: "Object", class: "quarter" },
  { title: "Verdict", class: "short" },
  { title: "Problems" },
];

/** @param {import("./api.js").Source} object It has no rules to link to. */
const staleSource = ({ kind, name }) => clipped(h("span", { class: "muted" }, kind), " ", name);

export const problems = listView({
  name: "problems",
  title: "Problems",
  searchHint: "Object, reason or message",
  whenEmpty: "No object is degraded or refused.",
  fetch: (query, signal) => get("page/problems", query, signal),
  draw: (items) =>
    table(
      "Problems",
      COLUMNS,
      items.map(({ object, verdict, problems }) => ({
        key: objectKey(object),
        cells: [
          verdict === "stale" ? staleSource(object) : source(object),
          stateBadge(verdict),
          folded(problems.map(problemDetail), 3),
        ],
      })),
    ),
});
