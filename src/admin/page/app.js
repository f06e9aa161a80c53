// Ties the page together: follows the URL, polls, and decides when the view may be redrawn.

import { ApiError, get } from "./api.js";
import { backends } from "./backends.js";
import { certificates } from "./certificates.js";
import { find, h, hasSelection, patch } from "./dom.js";
import { explain, form, listenForQuestions, offerListeners, urlField } from "./explain.js";
import { failures } from "./failures.js";
import { clock } from "./format.js";
import { drawNotice, drawProcess, drawViews } from "./header.js";
import { listenForKeys } from "./keys.js";
import { overview } from "./overview.js";
import { currentPlace, href } from "./place.js";
import { wouldMoveRowUnderPointer } from "./pointer.js";
import { policies } from "./policies.js";
import { Poller } from "./poller.js";
import { problems } from "./problems.js";
import { routes } from "./routes.js";
import { splits } from "./splits.js";
import { Traffic } from "./traffic.js";

/**
 * @import { Overview } from "./api.js"
 * @import { Picture } from "./view.js"
 */

const VIEWS = [overview, routes, problems, backends, splits, certificates, failures, explain, policies];
const POLL_MS = 2000;
const TYPING_MS = 100;

const title = find("#title", HTMLElement);
const search = find("#search", HTMLInputElement);
const pager = find("#pager", HTMLElement);
const content = find("#content", HTMLElement);
const pause = find("#pause", HTMLButtonElement);

const traffic = new Traffic();
const poller = new Poller(poll, POLL_MS);

let view = overview;
let isPaused = false;
let isHeldByPointer = false;
let typingTimer = 0;
/** @type {Overview | null} Null while the proxy does not answer. */
let latest = null;
/** @type {number | null} When the content was current. Null if it is not what the reader last asked for. */
let shownMs = null;

/** @param {AbortSignal} signal */
async function poll(signal) {
  try {
    const now = await pollProcess(signal);
    if (!isHeld()) {
      const picture = await view.load({
        place: { ...currentPlace(), view: view.name },
        overview: now,
        traffic,
        signal,
      });
      if (signal.aborted) return;
      // The reader may have begun to select while it loaded.
      const next = h("div", {}, picture.content);
      isHeldByPointer = shownMs !== null && wouldMoveRowUnderPointer(content, next);
      if (!isHeld() && !isHeldByPointer) {
        draw({ ...picture, content: [...next.childNodes] });
        shownMs = now.timeMs;
      }
    }
    drawHold();
  } catch (error) {
    if (signal.aborted) return;
    drawError(error instanceof ApiError ? error.message : `The page failed: ${error}`);
    if (!(error instanceof ApiError)) throw error;
  }
}

/**
 * This goes on while the view is held, so that the charts have no gap.
 * @param {AbortSignal} signal
 */
async function pollProcess(signal) {
  try {
    latest = await get("page/overview", {}, signal);
  } catch (error) {
    if (!signal.aborted) {
      latest = null;
      traffic.interrupt();
      drawProcess(null);
    }
    throw error;
  }
  traffic.add(latest);
  drawProcess(latest);
  drawViews(VIEWS, view, latest);
  offerListeners(latest.listeners);
  return latest;
}

function isHeld() {
  return shownMs !== null && (view.isStill || isPaused || hasSelection(content));
}

/** @param {Picture} picture */
function draw(picture) {
  const focused = document.activeElement;
  patch(content, picture.content);
  patch(pager, picture.pager);
  content.ariaBusy = "false";
  if (!focused?.isConnected) content.focus({ preventScroll: true });
}

function drawHold() {
  if (shownMs === null || view.isStill || !(isHeld() || isHeldByPointer)) return drawNotice("");
  const cause = isHeld() ? "text is selected" : "the pointer is over a row";
  drawNotice(`${isPaused ? "Paused" : `Held while ${cause}`}. This is as of ${clock(shownMs)} UTC.`);
}

/** @param {string} message */
function drawError(message) {
  if (shownMs !== null)
    return drawNotice(
      `${message.replace(/\.$/, "")}. This is as of ${clock(shownMs)} UTC. Trying again.`,
      "bad",
    );
  draw({ content: h("p", { class: "card empty alarm", role: "alert" }, message) });
  drawNotice("");
  // A question that the proxy has turned down is not asked again.
  if (view.isStill) shownMs = latest?.timeMs ?? null;
}

/** Loads what the reader asked for, even while paused. */
function reload() {
  clearTimeout(typingTimer);
  shownMs = null;
  content.ariaBusy = "true";
  poller.restart();
}

function followUrl() {
  const place = currentPlace();
  const previous = view;
  const focused = document.activeElement;
  view = VIEWS.find(({ name }) => name === place.view) ?? overview;
  document.title = `${view.title} · Gunwale`;
  patch(title, view.title);
  drawViews(VIEWS, view, latest);
  search.hidden = !view.searchHint;
  search.placeholder = view.searchHint ?? "";
  search.value = place.q;
  form.hidden = view !== explain;
  if (view !== previous) {
    content.replaceChildren();
    pager.replaceChildren();
    if (!focused?.closest("nav")) title.focus();
  }
  scrollTo(0, 0);
  reload();
}

function followSearch() {
  history.replaceState(null, "", href({ view: view.name, q: search.value }));
  reload();
}

function togglePause() {
  isPaused = !isPaused;
  patch(pause, isPaused ? "Resume" : "Pause");
  if (isPaused) drawHold();
  poller.restart();
}

function focusField() {
  if (view === overview) goTo(routes.name);
  const field = view === explain ? urlField : search;
  field.focus();
  field.select();
}

/** @param {string} name */
function goTo(name) {
  // Unlike setting the hash, this takes effect before the next key does.
  if (location.hash !== href({ view: name })) history.pushState(null, "", href({ view: name }));
  followUrl();
}

addEventListener("hashchange", followUrl);
pause.addEventListener("click", togglePause);
search.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(followSearch, TYPING_MS);
});
listenForQuestions(() => (view === explain ? reload() : followUrl()));
listenForKeys({
  ...Object.fromEntries(VIEWS.map(({ name }, index) => [index + 1, () => goTo(name)])),
  "/": focusField,
  p: togglePause,
});
followUrl();
