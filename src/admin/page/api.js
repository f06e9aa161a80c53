// The admin API: its shapes, and the one function that calls it.

/**
 * @typedef {object} Source The Kubernetes object that something came from.
 * @property {string} kind
 * @property {string | null} namespace
 * @property {string} name
 * @property {string | null} file
 * @property {number | null} line
 *
 * @typedef {object} Problem
 * @property {"note" | "warning" | "error"} severity
 * @property {string} reason
 * @property {string | null} field
 * @property {string} message
 * @property {string | null} fix
 *
 * @typedef {"served" | "degraded" | "refused"} Verdict
 *
 * @typedef {object} Rule
 * @property {string} table
 * @property {string | null} host Null for the default backend.
 * @property {string} match
 * @property {string} action
 * @property {string[]} filters
 * @property {Source} object
 * @property {Verdict | null} verdict
 * @property {Problem[]} problems
 *
 * @typedef {object} Question A request to explain.
 * @property {string} url
 * @property {string | null} [method]
 * @property {string} [headers] One to a line.
 * @property {string} [client]
 * @property {string | null} [listener] Its `id`.
 *
 * @typedef {Rule & {canary: string | null, example: Question | null}} ListedRule
 *
 * @typedef {object} Troubled A file or a cluster that cannot be read is "stale".
 * @property {Source} object
 * @property {Verdict | "stale"} verdict
 * @property {Problem[]} problems
 *
 * @typedef {object} Endpoint
 * @property {string} address
 * @property {string | null} zone
 * @property {string} state Such as "healthy", "warming" or "ejected".
 * @property {number} ejections
 * @property {number | null} returnsInSeconds
 *
 * @typedef {object} Backend
 * @property {string} service
 * @property {number} requests
 * @property {number} serverErrors
 * @property {number} ejections
 * @property {boolean} isFailing Many of its latest requests were server errors.
 * @property {boolean} needsAttention
 * @property {number} available
 * @property {number} endpointCount
 * @property {Endpoint[]} endpoints
 *
 * @typedef {{action: string, percent: number, requests: number, serverErrors: number}} Share
 * @typedef {{name: string, stages?: {revisionName: string, percent: number}[], since?: string}} Progress
 *
 * @typedef {object} RouteStatus As in Kubernetes, what is empty is left out.
 * @property {{type: string, status: string, reason?: string, message?: string}[]} [conditions]
 * @property {Progress[]} [configurations]
 * @property {{revisionName: string, time: string, message: string}[]} [aborted]
 * @property {{target: string, since: string}} [waiting]
 *
 * @typedef {{rule: ListedRule, shares: Share[], status: RouteStatus | null}} Split
 *
 * @typedef {object} Certificate
 * @property {string[]} names
 * @property {string | null} subject
 * @property {string | null} issuer
 * @property {string | null} notBefore
 * @property {string | null} notAfter
 *
 * @typedef {Certificate & {secret: string | null, hosts: string[], hostCount: number}} ServedCertificate
 *
 * @typedef {object} Failure
 * @property {string} time
 * @property {number | null} status
 * @property {string | null} reason
 * @property {string | null} detail
 * @property {string | null} method
 * @property {string | null} scheme
 * @property {string | null} listener Its `id`.
 * @property {string | null} host
 * @property {string | null} path
 * @property {string | null} requestId
 * @property {Source | null} object
 * @property {string | null} backend
 * @property {string | null} endpoint
 * @property {number} durationMs
 *
 * @typedef {{name: string, address: string, protocol: string}} Listener
 * @typedef {Listener & {id: string}} OfferedListener
 *
 * @typedef {object} Overview Its counts are totals since the start.
 * @property {string} version
 * @property {"starting" | "ready" | "leaving"} stage
 * @property {boolean} leader
 * @property {number} timeMs
 * @property {Record<Verdict, number>} objects
 * @property {number} staleSources
 * @property {number} openConnections
 * @property {number} requests
 * @property {number} clientErrors
 * @property {number} serverErrors
 * @property {number[]} bucketBoundsMs
 * @property {number[]} buckets Not cumulative. The last is over the last bound.
 * @property {OfferedListener[]} listeners
 *
 * @typedef {Troubled & {verdict: Verdict, targets: string[], rules: number, filters: string[]}} Policy
 *
 * @typedef {object} Outcome
 * @property {number} percent
 * @property {Rule[]} via
 * @property {{description: string, effect: string | null}[]} filters
 * @property {{status: number | null, reason: string | null, message: string | null, location: string | null} | null} answer
 * @property {{service: string, protocol: string, endpointCount: number, endpoints: Endpoint[]} | null} backend
 * @property {{method: string, target: string, headers: [string, string][]} | null} request
 *
 * @typedef {object} Explanation
 * @property {Listener} listener
 * @property {Certificate | null} certificate
 * @property {Rule | null} rule
 * @property {{rule: Rule | null, object: Source, reason: string}[]} nearMisses
 * @property {number} moreNearMisses
 * @property {Outcome[]} outcomes
 * @property {string[]} notes
 */

/**
 * @template T
 * @typedef {{total: number, items: T[]}} List
 */

/**
 * @typedef {{
 *   "page/overview": Overview,
 *   "page/routes": List<ListedRule>,
 *   "page/problems": List<Troubled>,
 *   "page/policies": List<Policy>,
 *   "page/backends": List<Backend>,
 *   "page/splits": List<Split>,
 *   "page/certificates": List<ServedCertificate>,
 *   "page/failures": List<Failure>,
 *   "explain": Explanation,
 * }} Replies
 *
 * @typedef {Record<string, string | number | string[] | null | undefined>} Query
 */

const TIMEOUT_MS = 10_000;

/** The request got no usable answer. The message is fit to show. */
export class ApiError extends Error {}

/**
 * @template {keyof Replies} Path
 * @param {Path} path
 * @param {Query} query Empty values are left out, and an array repeats its name.
 * @param {AbortSignal} signal
 * @returns {Promise<Replies[Path]>}
 */
export async function get(path, query, signal) {
  const url = new URL(`api/${path}`, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) {
      if (value) url.searchParams.append(name, String(value));
    }
  }
  try {
    const reply = await fetch(url, {
      cache: "no-store",
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    if (reply.ok) return await reply.json();
    throw new ApiError((await reply.text()).trim().slice(0, 500) || `Status ${reply.status}`);
  } catch (cause) {
    throw cause instanceof ApiError ? cause : new ApiError("The proxy does not answer", { cause });
  }
}
