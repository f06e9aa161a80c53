import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { TRAFFIC_COLUMNS, badge, clipped, endpointList, searchLink, table, trafficCells } from "./parts.js";
import { Meter } from "./traffic.js";
import { listView } from "./view.js";

/** @import { Backend } from "./api.js" */

const COLUMNS = [
  { title: "Service", class: "quarter" },
  { title: "Available", class: "short" },
  { title: "Endpoints" },
  ...TRAFFIC_COLUMNS,
  { title: "Ejections", class: "number" },
];

const meter = new Meter();

export const backends = listView({
  name: "backends",
  title: "Backends",
  searchHint: "Service, address, state or zone",
  whenEmpty: "No route leads to a Service.",
  fetch: (query, signal) => get("page/backends", query, signal),
  draw(items, nowMs) {
    meter.add(nowMs, new Map(items.map((backend) => [backend.service, backend])));
    return table("Backends", COLUMNS, items.map(row));
  },
});

/** @param {Backend} backend */
export function availability({ available, endpointCount, needsAttention }) {
  const tone = available === 0 ? "bad" : needsAttention ? "warn" : "good";
  return badge(`${count(available)} of ${count(endpointCount)}`, tone);
}

/** @param {Backend} backend */
function row(backend) {
  return {
    key: backend.service,
    cells: [
      clipped(h("b", {}, searchLink("routes", backend.service))),
      [availability(backend), backend.isFailing && h("div", {}, badge("failing", "bad"))],
      endpointList(backend),
      ...trafficCells(backend, meter.rate(backend.service)),
      count(backend.ejections),
    ],
  };
}
