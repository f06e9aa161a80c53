// What a view is, and the frame that the searchable lists share.

import { h } from "./dom.js";
import { count } from "./format.js";
import { href } from "./place.js";

/**
 * @import { List, Overview, Query } from "./api.js"
 * @import { Child } from "./dom.js"
 * @import { Place } from "./place.js"
 * @import { Traffic } from "./traffic.js"
 */

/**
 * @typedef {{place: Place, overview: Overview, traffic: Traffic, signal: AbortSignal}} Context
 * @typedef {{content: Child, pager?: Child}} Picture
 *
 * @typedef {object} View
 * @property {string} name In the URL.
 * @property {string} title
 * @property {string} [searchHint] Set if it can be searched.
 * @property {boolean} [isStill] It is loaded on request, and not at each poll.
 * @property {(context: Context) => Promise<Picture>} load
 */

const PAGE_SIZE = 100;

/**
 * @template T
 * @param {object} list
 * @param {string} list.name
 * @param {string} list.title
 * @param {string} list.searchHint
 * @param {string} list.whenEmpty
 * @param {(query: Query, signal: AbortSignal) => Promise<List<T>>} list.fetch
 * @param {(items: T[], nowMs: number) => Child} list.draw
 * @returns {View}
 */
export function listView({ whenEmpty, fetch, draw, ...view }) {
  return {
    ...view,
    async load({ place, overview, signal }) {
      let { offset } = place;
      let list = await fetch({ q: place.q, offset, limit: PAGE_SIZE }, signal);
      if (list.total > 0 && offset >= list.total) {
        // The list shrank, or the link is old.
        offset = Math.floor((list.total - 1) / PAGE_SIZE) * PAGE_SIZE;
        list = await fetch({ q: place.q, offset, limit: PAGE_SIZE }, signal);
      }
      if (list.items.length === 0)
        return { content: empty(place.q ? `Nothing matches “${place.q}”.` : whenEmpty) };
      return { content: draw(list.items, overview.timeMs), pager: pager({ ...place, offset }, list) };
    },
  };
}

/** @param {string} text */
export function empty(text) {
  return h("p", { class: "card empty" }, text);
}

/**
 * @param {Place} place
 * @param {List<unknown>} list
 */
function pager(place, { total, items }) {
  const end = place.offset + items.length;
  if (items.length === total) return h("span", {}, `${count(total)} ${place.q ? "found" : "in all"}`);
  /** @type {(rel: string, label: string, offset: number | null) => Child} */
  const step = (rel, label, offset) =>
    offset === null
      ? h("a", { class: "button", role: "link", "aria-disabled": "true", tabindex: -1 }, label)
      : h("a", { class: "button", rel, href: href({ ...place, offset }) }, label);
  return [
    h("span", {}, `${count(place.offset + 1)}–${count(end)} of ${count(total)}`),
    step("prev", "Previous", place.offset > 0 ? Math.max(0, place.offset - PAGE_SIZE) : null),
    step("next", "Next", end < total ? end : null),
  ];
}
