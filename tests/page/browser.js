// Opens the page in headless Chromium, and holds every test to the rules that always apply.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

export const VIEWS = [
  "Overview",
  "Routes",
  "Problems",
  "Backends",
  "Splits",
  "Certificates",
  "Failures",
  "Explain",
];

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM });

/**
 * The test fails on an exception, a console or CSP error, a dialog, or a request that is not a GET
 * under the page's own address. `mayFail` allows requests that fail, which Chromium logs.
 */
export async function open(t, browser, url, { mayFail = false, ...options } = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, ...options });
  const page = await context.newPage();
  const base = new URL(".", url).href;
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    const isFailedLoad = message.text().startsWith("Failed to load resource");
    if (!(mayFail && isFailedLoad)) faults.push(`console: ${message.text()}`);
  });
  context.on("request", (request) => {
    if (request.method() !== "GET" || !request.url().startsWith(base))
      faults.push(`request: ${request.url()}`);
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  await loaded(page);
  return page;
}

export const loaded = (page) => page.locator("#content[aria-busy=false]").waitFor();

export async function show(page, view) {
  await page.getByRole("navigation").getByRole("link", { name: view }).click();
  await shown(page, view);
}

export async function shown(page, view) {
  await page.getByRole("heading", { level: 1, name: view }).waitFor();
  await loaded(page);
}

/** Waits until something that matches the selector has all of the texts, and gives it. */
export async function see(page, selector, ...texts) {
  const found = texts.reduce((all, hasText) => all.filter({ hasText }), page.locator(selector)).first();
  try {
    await found.waitFor();
  } catch (cause) {
    throw new Error(`No ${selector} has ${texts.join(", ")}:\n${await page.innerText("body")}`, { cause });
  }
  return found;
}

export async function ask(page, url, headers = "") {
  await page.getByRole("textbox", { name: "URL" }).fill(url);
  await page.getByRole("textbox", { name: "Headers" }).fill(headers);
  await page.locator("form").getByRole("button").click();
  await loaded(page);
}

/** Returns once a whole poll has begun and ended: the next begins only then. */
export async function polled(page) {
  await page.waitForRequest("**/api/page/overview");
  await page.waitForRequest("**/api/page/overview");
}

export const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);
