// The explain box. Typed headers and queries stay in its fields, and never reach the URL or any storage.

import { get } from "./api.js";
import { find, h, patch } from "./dom.js";
import { explanation } from "./explanation.js";
import { linkedQuestion, questionLink } from "./question.js";
import { empty } from "./view.js";

/** @import { OfferedListener, Question } from "./api.js" */

export const form = find("#question", HTMLFormElement);
export const urlField = find("[name=url]", HTMLInputElement);
const methodField = find("[name=method]", HTMLInputElement);
const headersField = find("[name=headers]", HTMLTextAreaElement);
const clientField = find("[name=client]", HTMLInputElement);
const listenerField = find("[name=listener]", HTMLSelectElement);

/** @type {Question | null} As last submitted; the fields may have been edited since. */
let asked = null;
/** @type {OfferedListener[]} */
let offered = [];

/** @type {import("./view.js").View} */
export const explain = {
  name: "explain",
  title: "Explain",
  isStill: true,
  async load({ overview, signal }) {
    followLink();
    if (!asked)
      return {
        content: empty("See which rule a request would match, and where it would go. No request is sent."),
      };
    const { headers = "", ...fields } = asked;
    const header = headers.split("\n").map((line) => line.trim());
    const link = h("a", { href: questionLink(asked) }, "Link to this answer");
    const isPartial = header.some(Boolean) || /[?;]/.test(asked.url);
    return {
      content: explanation(await get("explain", { ...fields, header }, signal), overview.timeMs),
      pager: [
        isPartial && h("span", {}, "The link leaves out headers, the query and path parameters."),
        link,
      ],
    };
  },
};

/** @param {() => void} onAsk Called when the view has a new question to load. */
export function listenForQuestions(onAsk) {
  const ask = () => {
    asked = readFields();
    if (location.hash !== questionLink(asked)) history.pushState(null, "", questionLink(asked));
    onAsk();
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    ask();
  });
  document.addEventListener("click", ({ target }) => {
    const text = target instanceof HTMLElement && target.dataset.question;
    if (!text) return;
    /** @type {Question} */
    const question = JSON.parse(text);
    // A row does not say what its listener speaks.
    const scheme = offered.find(({ id }) => id === question.listener)?.protocol.toLowerCase();
    writeFields({ ...question, url: scheme ? question.url.replace(/^\w+/, scheme) : question.url });
    ask();
  });
}

/** @param {OfferedListener[]} listeners */
export function offerListeners(listeners) {
  offered = listeners;
  patch(
    listenerField,
    h("option", { value: "" }, "By the URL"),
    listeners.map(({ id, name, address }) =>
      h("option", { "data-key": id, value: id }, `${name} (${address})`),
    ),
  );
}

/** Takes the question from the page's address, unless the address is the link of the last question. */
function followLink() {
  const linked = linkedQuestion();
  if (linked && (!asked || location.hash !== questionLink(asked))) {
    writeFields(linked);
    // The link may name a listener that this replica lacks. The proxy then says so.
    asked = { ...readFields(), listener: linked.listener };
  }
  if (asked) history.replaceState(null, "", questionLink(asked));
}

/** @returns {Question} */
function readFields() {
  const url = urlField.value.trim();
  return {
    url: /^[a-z][\w+.-]*:\/\//i.test(url) ? url : `http://${url}`,
    method: methodField.value.trim(),
    headers: headersField.value,
    client: clientField.value.trim(),
    listener: listenerField.value,
  };
}

/** @param {Question} question */
function writeFields({ url, method, headers = "", client = "", listener }) {
  urlField.value = url;
  methodField.value = method ?? "";
  headersField.value = headers;
  clientField.value = client;
  listenerField.value = offered.find(({ id }) => id === listener)?.id ?? "";
}
