// The explain box. What is typed stays in its fields, and never reaches the URL or any storage.

import { get } from "./api.js";
import { find, h, patch } from "./dom.js";
import { explanation } from "./explanation.js";
import { href } from "./place.js";
import { empty } from "./view.js";

/**
 * @import { Listener, Query } from "./api.js"
 * @import { Question } from "./question.js"
 */

export const form = find("#question", HTMLFormElement);
export const urlField = find("[name=url]", HTMLInputElement);
const methodField = find("[name=method]", HTMLInputElement);
const headersField = find("[name=headers]", HTMLTextAreaElement);
const clientField = find("[name=client]", HTMLInputElement);
const listenerField = find("[name=listener]", HTMLSelectElement);

/** @type {Query | null} As last submitted; the fields may have been edited since. */
let asked = null;
/** @type {Listener[]} */
let offered = [];

/** @type {import("./view.js").View} */
export const explain = {
  name: "explain",
  title: "Explain",
  isStill: true,
  async load({ overview, signal }) {
    if (!asked)
      return {
        content: empty("See which rule a request would match, and where it would go. No request is sent."),
      };
    return { content: explanation(await get("explain", asked, signal), overview.timeMs) };
  },
};

/** @param {() => void} onAsk Called when the view has a new question to load. */
export function listenForQuestions(onAsk) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    asked = readFields();
    onAsk();
  });
  document.addEventListener("click", ({ target }) => {
    const question = target instanceof HTMLElement && target.dataset.question;
    if (!question) return;
    writeFields(JSON.parse(question));
    asked = readFields();
    location.hash = href({ view: explain.name });
  });
}

/** @param {Listener[]} listeners */
export function offerListeners(listeners) {
  offered = listeners;
  patch(
    listenerField,
    h("option", { value: "" }, "By the URL"),
    listeners.map(({ name, address }) =>
      h("option", { "data-key": name, value: name }, `${name} (${address})`),
    ),
  );
}

function readFields() {
  const url = urlField.value.trim();
  return {
    url: /^[a-z][\w+.-]*:\/\//i.test(url) ? url : `http://${url}`,
    method: methodField.value.trim(),
    header: headersField.value.split("\n").map((line) => line.trim()),
    client: clientField.value.trim(),
    listener: listenerField.value,
  };
}

/** @param {Question} question */
function writeFields({ url, method = "", headers = "", listener: listenerName }) {
  const listener = offered.find((one) => one.name === listenerName);
  form.reset();
  // A rule does not say what its listener speaks.
  urlField.value = listener ? url.replace(/^\w+/, listener.protocol.toLowerCase()) : url;
  methodField.value = method;
  headersField.value = headers;
  listenerField.value = listener?.name ?? "";
}
