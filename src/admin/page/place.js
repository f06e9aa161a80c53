// Where the reader is, as kept in the URL's fragment: #routes?q=shop&offset=100.

/** @typedef {{view: string, q: string, offset: number}} Place */

export const currentFields = () => new URLSearchParams(location.hash.split("?").slice(1).join("?"));

/** @returns {Place} */
export function currentPlace() {
  const [view = ""] = location.hash.slice(1).split("?");
  const fields = currentFields();
  const offset = Number(fields.get("offset"));
  return { view, q: fields.get("q") ?? "", offset: Number.isSafeInteger(offset) && offset > 0 ? offset : 0 };
}

/** @param {{view: string, q?: string, offset?: number}} place */
export function href({ view, q, offset }) {
  const fields = new URLSearchParams();
  if (q) fields.set("q", q);
  if (offset) fields.set("offset", String(offset));
  return fields.size ? `#${view}?${fields}` : `#${view}`;
}
