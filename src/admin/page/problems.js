import { get } from "./api.js";
import { folded, objectKey, problemDetail, source, stateBadge, table } from "./parts.js";
import { listView } from "./view.js";

const COLUMNS = [
  { title: "Object", class: "quarter" },
  { title: "Verdict", class: "short" },
  { title: "Problems" },
];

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
        cells: [source(object), stateBadge(verdict), folded(problems.map(problemDetail), 3)],
      })),
    ),
});
