import { get } from "./api.js";
import { h } from "./dom.js";
import { DAY_MS, count, date, relative } from "./format.js";
import { aside, badge, clipped, folded, searchLink, table } from "./parts.js";
import { listView } from "./view.js";

/** @import { Certificate, ServedCertificate } from "./api.js" */

const COLUMNS = [
  { title: "Expiry (UTC)", class: "medium" },
  { title: "Issued for" },
  { title: "Served for" },
  { title: "Secret" },
  { title: "Issuer" },
];

export const certificates = listView({
  name: "certificates",
  title: "Certificates",
  searchHint: "Name, host, Secret or issuer",
  whenEmpty: "No certificate is loaded.",
  fetch: (query, signal) => get("page/certificates", query, signal),
  draw: (items, nowMs) =>
    table(
      "Certificates",
      COLUMNS,
      items.map((item) => row(item, nowMs)),
    ),
});

/**
 * Renewal is usually due 30 days before the end, so at three weeks it is late.
 * @param {Certificate} certificate
 * @param {number} nowMs
 * @returns {{text: string, tone: "good" | "warn" | "bad"}}
 */
export function validity({ notBefore, notAfter }, nowMs) {
  if (!notAfter) return { text: "expiry unknown", tone: "warn" };
  if (notBefore && Date.parse(notBefore) > nowMs)
    return { text: `valid ${relative(notBefore, nowMs)}`, tone: "bad" };
  const days = (Date.parse(notAfter) - nowMs) / DAY_MS;
  return {
    text: `${days > 0 ? "expires" : "expired"} ${relative(notAfter, nowMs)}`,
    tone: days < 7 ? "bad" : days < 21 ? "warn" : "good",
  };
}

/**
 * @param {Certificate} certificate
 * @param {number} nowMs
 */
export function validityBadge(certificate, nowMs) {
  const { text, tone } = validity(certificate, nowMs);
  return badge(text, tone);
}

/**
 * @param {ServedCertificate} certificate
 * @param {number} nowMs
 */
function row(certificate, nowMs) {
  const { names, subject, issuer, notBefore, notAfter, secret, hosts, hostCount } = certificate;
  const served = hosts.map((host) => clipped(searchLink("routes", host)));
  if (hostCount > hosts.length)
    served.push(h("div", { class: "aside" }, `and ${count(hostCount - hosts.length)} not listed`));
  return {
    key: [subject, notAfter, names[0], secret].join(" "),
    cells: [
      [validityBadge(certificate, nowMs), aside(notAfter && date(notAfter))],
      [
        folded(
          names.map((name) => clipped(h("b", {}, name))),
          3,
        ),
        aside(subject),
      ],
      folded(served, 3),
      secret ? clipped(secret) : aside("Not from a Secret"),
      [clipped(issuer), aside(notBefore && `Valid from ${date(notBefore)}`)],
    ],
  };
}
