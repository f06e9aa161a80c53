// Numbers and times as text. Times are in UTC, as in the access log.

export const NOTHING = "–";
export const DAY_MS = 86_400_000;

const WHOLE = new Intl.NumberFormat("en");
const ROUGH = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @param {number} value */
export const count = (value) => WHOLE.format(value);

/** @param {number} value */
export const rough = (value) => (value < 10 ? SMALL : ROUGH).format(value);

/** @param {number} value From 0 to 100. Only the whole is called 100%. */
export const percent = (value) => `${value > 99.9 && value < 100 ? ">99.9" : rough(value)}%`;

/** @param {number} ms */
export const duration = (ms) => (ms < 1000 ? `${rough(ms)} ms` : `${rough(ms / 1000)} s`);

/**
 * @param {number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number | string} time */
export const clock = (time) => new Date(time).toISOString().slice(11, 19);

/** @param {number | string} time */
export const date = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");

/**
 * Such as "in 3 days" or "5 min ago".
 * @param {string} time
 * @param {number} nowMs
 */
export function relative(time, nowMs) {
  const ms = Date.parse(time) - nowMs;
  return ms > 0 ? `in ${span(ms)}` : `${span(-ms)} ago`;
}

/** @param {number} ms */
function span(ms) {
  if (ms < 120_000) return `${Math.floor(ms / 1000)} s`;
  if (ms < 7_200_000) return `${Math.floor(ms / 60_000)} min`;
  if (ms < 2 * DAY_MS) return `${Math.floor(ms / 3_600_000)} h`;
  if (ms < 730 * DAY_MS) return plural(Math.floor(ms / DAY_MS), "day");
  return plural(Math.floor(ms / DAY_MS / 365.25), "year");
}
