// A line chart. Its labels are HTML, so the drawing can stretch to any width.

import { h, svg } from "./dom.js";
import { NOTHING, clock } from "./format.js";
import { HISTORY_MS } from "./traffic.js";

/** @import { Interval } from "./traffic.js" */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {(value: number) => string} format
 * @property {Series[]} series
 *
 * @typedef {{field: keyof Interval, label: string, tone: string, isFilled?: boolean}} Series
 */

const SIZE = 1000;
const SPANS_MS = [60_000, 120_000, 300_000];

/**
 * @param {Chart} chart
 * @param {Interval[]} intervals
 * @param {number} nowMs
 */
export function chart({ title, format, series }, intervals, nowMs) {
  const age = nowMs - (intervals[0]?.endMs ?? nowMs);
  const spanMs = SPANS_MS.find((span) => span >= age) ?? HISTORY_MS;
  const peak = Math.max(
    0,
    ...series.flatMap(({ field }) => intervals.map((interval) => interval[field] ?? 0)),
  );
  const top = roundUp(peak || 1);
  const x = (/** @type {number} */ ms) => Math.max(0, Math.round(SIZE * (1 - (nowMs - ms) / spanMs)));
  const y = (/** @type {number} */ value) => Math.round(SIZE * (1 - value / top));
  const text = (/** @type {number | null | undefined} */ value) => (value == null ? NOTHING : format(value));
  const latest = intervals.findLast(({ endMs }) => nowMs - endMs < 5000);

  const legend = series.map(({ field, label, tone }) =>
    h("span", { class: `series ${tone}` }, h("b", {}, text(latest?.[field])), " ", label),
  );
  const lines = series.toReversed().map(({ field, tone, isFilled }) => {
    const paths = runs(intervals, field).map((run) => ({
      line: `M${run.map(([ms, value]) => `${x(ms)} ${y(value)}`).join("L")}`,
      floor: `V${SIZE}H${x(run[0]?.[0] ?? 0)}Z`,
    }));
    return svg(
      "g",
      { class: tone },
      isFilled && svg("path", { class: "area", d: paths.map(({ line, floor }) => line + floor).join("") }),
      svg("path", { class: "line", d: paths.map(({ line }) => line).join("") }),
    );
  });
  const tooltips = intervals.map((interval) => {
    const values = series.map(({ field, label }) => `${text(interval[field])} ${label}`);
    const left = x(interval.startMs);
    return svg(
      "rect",
      { "data-key": interval.endMs, x: left, width: x(interval.endMs) - left, height: SIZE },
      svg("title", {}, [`${clock(interval.endMs)} UTC`, ...values].join("\n")),
    );
  });

  return h(
    "section",
    { class: "card chart", "aria-label": title },
    h("header", {}, h("h2", {}, title), h("p", { class: "legend" }, legend)),
    labels("y-axis", [top, top / 2, 0].map(format)),
    svg(
      "svg",
      {
        viewBox: `0 0 ${SIZE} ${SIZE}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `The peak of the last ${spanMs / 60_000} min is ${format(peak)}`,
      },
      svg("path", { class: "grid", d: [0, SIZE / 2, SIZE].map((level) => `M0 ${level}H${SIZE}`).join("") }),
      lines,
      tooltips,
    ),
    labels("x-axis", [nowMs - spanMs, nowMs - spanMs / 2, nowMs].map(clock)),
  );
}

/**
 * @param {string} axis
 * @param {string[]} texts
 */
function labels(axis, texts) {
  return h(
    "div",
    { class: axis, "aria-hidden": "true" },
    texts.map((text) => h("span", {}, text)),
  );
}

/**
 * The stretches without a gap, as times and values.
 * @param {Interval[]} intervals
 * @param {keyof Interval} field
 */
function runs(intervals, field) {
  /** @type {[number, number][][]} */
  const all = [];
  for (const interval of intervals) {
    const value = interval[field];
    if (value === null) continue;
    if (all.at(-1)?.at(-1)?.[0] !== interval.startMs) all.push([[interval.startMs, value]]);
    all.at(-1)?.push([interval.endMs, value]);
  }
  return all;
}

/**
 * To a number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
