// The page's arithmetic and patching, on cases that a live proxy does not give on demand.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { launch, open } from "./browser.js";
import { serve, stopProxies } from "./proxy.js";

let browser, proxy;

before(async () => {
  [browser, proxy] = [await launch(), await serve([])];
});

after(() => Promise.all([browser?.close(), stopProxies()]));

test("the binary has every file, as it is now", async () => {
  const folder = new URL("../../src/admin/page/", import.meta.url);
  for (const name of readdirSync(folder)) {
    const reply = await fetch(proxy.url + (name === "index.html" ? "" : `page/${name}`));
    const isSame = (await reply.text()) === readFileSync(new URL(name, folder), "utf8");
    assert.ok(isSame, `${name} is missing from assets.rs, or the binary is old`);
  }
});

test("rates and quantiles skip restarts and long silences", async (t) => {
  const page = await open(t, browser, proxy.url);
  const { intervals, rates } = await page.evaluate(async () => {
    const { Meter, Traffic } = await import("/page/traffic.js");
    const [traffic, meter, rates] = [new Traffic(), new Meter(), []];
    const readings = [
      [0, 0],
      [2000, 100],
      [4000, 20],
      [6000, 20],
      [60_000, 900],
    ];
    for (const [timeMs, requests] of readings) {
      const totals = { requests, clientErrors: 0, serverErrors: requests / 10 };
      traffic.add({
        ...totals,
        timeMs,
        bucketBoundsMs: [10, 20],
        buckets: [0, requests * 0.96, requests * 0.04],
      });
      meter.add(timeMs, new Map([["web", totals]]));
      rates.push(meter.rate("web"));
    }
    const round = (value) => value && Math.round(value);
    return {
      rates,
      intervals: traffic.intervals.map((one) => [
        one.endMs,
        one.requests,
        one.serverErrors,
        round(one.p50),
        one.p99,
      ]),
    };
  });
  assert.deepEqual(intervals, [
    [2000, 50, 5, 15, 20],
    [6000, 0, 0, null, null],
  ]);
  assert.deepEqual(rates, [
    null,
    { perSecond: 50, errorPercent: 10 },
    null,
    { perSecond: 0, errorPercent: null },
    null,
  ]);
});

test("rows that change places keep the focus", async (t) => {
  const page = await open(t, browser, proxy.url);
  const orders = ["abcd", "dcba", "cxad", "adxc", "aacd"];
  const results = await page.evaluate(async (orders) => {
    const { h, patch } = await import("/page/dom.js");
    const list = document.body.appendChild(h("div"));
    const draw = (order) =>
      patch(
        list,
        [...order].map((key) => h("button", { "data-key": key }, key)),
      );
    draw("c");
    list.firstChild.focus();
    return orders.map((order) => (draw(order), [list.textContent, document.activeElement.textContent]));
  }, orders);
  assert.deepEqual(
    results,
    orders.map((order) => [order, "c"]),
  );
});
