// Turns the proxy's totals into rates. The proxy keeps no history, so this starts with the page.

/** @import { Overview } from "./api.js" */

/**
 * @typedef {object} Interval
 * @property {number} startMs
 * @property {number} endMs
 * @property {number} requests Each second, as are the errors.
 * @property {number} clientErrors
 * @property {number} serverErrors
 * @property {number | null} p50 Milliseconds; null without requests.
 * @property {number | null} p95
 * @property {number | null} p99
 *
 * @typedef {{requests: number, serverErrors: number}} Totals
 * @typedef {{perSecond: number, errorPercent: number | null}} Rate
 */

export const HISTORY_MS = 600_000;
const SHORTEST_MS = 1000;
// An average over longer, as when the tab was hidden, would pass for steady traffic.
const LONGEST_MS = 15_000;
const RATE_WINDOW_MS = 10_000;

/** The whole proxy's traffic, for the charts. */
export class Traffic {
  /** @type {Interval[]} Oldest first, with gaps where nothing is known. */
  intervals = [];
  /** @type {Overview | null} */
  #last = null;

  /** @param {Overview} now */
  add(now) {
    const last = this.#last;
    if (last && now.timeMs >= last.timeMs && now.timeMs - last.timeMs < SHORTEST_MS) return;
    this.#last = now;
    this.intervals = this.intervals.filter(
      ({ endMs }) => endMs > now.timeMs - HISTORY_MS && endMs <= now.timeMs,
    );
    const interval = last && between(last, now);
    if (interval) this.intervals.push(interval);
  }

  /** After an outage the totals may be another process's. */
  interrupt() {
    this.#last = null;
  }
}

/** The recent rates of the rows of one list. */
export class Meter {
  /** @type {{timeMs: number, totals: Map<string, Totals>}[]} */
  #readings = [];

  /**
   * @param {number} timeMs
   * @param {Map<string, Totals>} totals
   */
  add(timeMs, totals) {
    const isRecent = (/** @type {number} */ then) => then < timeMs && timeMs - then <= RATE_WINDOW_MS;
    this.#readings = [...this.#readings.filter((reading) => isRecent(reading.timeMs)), { timeMs, totals }];
  }

  /**
   * @param {string} key
   * @returns {Rate | null} Null until it has been seen twice.
   */
  rate(key) {
    const seen = this.#readings.flatMap(({ timeMs, totals }) => {
      const counts = totals.get(key);
      return counts ? [{ timeMs, requests: counts.requests, serverErrors: counts.serverErrors }] : [];
    });
    const fall = seen.findLastIndex((now, index) => {
      const before = seen[index - 1] ?? now;
      return now.requests < before.requests || now.serverErrors < before.serverErrors;
    });
    const [first, last] = [seen[Math.max(fall, 0)], seen.at(-1)];
    if (!first || !last || last.timeMs - first.timeMs < SHORTEST_MS) return null;
    const requests = last.requests - first.requests;
    return {
      perSecond: (1000 * requests) / (last.timeMs - first.timeMs),
      errorPercent: requests
        ? Math.min(100, (100 * (last.serverErrors - first.serverErrors)) / requests)
        : null,
    };
  }
}

/**
 * @param {Overview} before
 * @param {Overview} after
 * @returns {Interval | null} Null if a total fell: the proxy restarted, or a route took its counts with it.
 */
function between(before, after) {
  const ms = after.timeMs - before.timeMs;
  const requests = after.requests - before.requests;
  const clientErrors = after.clientErrors - before.clientErrors;
  const serverErrors = after.serverErrors - before.serverErrors;
  const buckets = after.buckets.map((total, index) => total - (before.buckets[index] ?? 0));
  if (ms > LONGEST_MS || Math.min(ms, requests, clientErrors, serverErrors, ...buckets) < 0) return null;
  return {
    startMs: before.timeMs,
    endMs: after.timeMs,
    requests: (1000 * requests) / ms,
    clientErrors: (1000 * clientErrors) / ms,
    serverErrors: (1000 * serverErrors) / ms,
    p50: quantile(0.5, buckets, after.bucketBoundsMs),
    p95: quantile(0.95, buckets, after.bucketBoundsMs),
    p99: quantile(0.99, buckets, after.bucketBoundsMs),
  };
}

/**
 * Estimated as by Prometheus: linear within a bucket, and never past the last bound.
 * @param {number} fraction
 * @param {number[]} buckets
 * @param {number[]} bounds
 */
function quantile(fraction, buckets, bounds) {
  let rank = fraction * buckets.reduce((sum, count) => sum + count, 0);
  for (const [index, count] of buckets.entries()) {
    if (count > 0 && rank <= count) {
      const low = bounds[index - 1] ?? 0;
      return low + (((bounds[index] ?? low) - low) * rank) / count;
    }
    rank -= count;
  }
  return null;
}
