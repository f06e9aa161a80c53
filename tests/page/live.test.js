// How the page behaves while things change under it.

import assert from "node:assert/strict";
import http from "node:http";
import { after, before, describe, test } from "node:test";
import { hasFocus, launch, open, polled, see, show } from "./browser.js";
import { ingress, revision, service, trafficRoute } from "./manifests.js";
import { listen, serve, stopProxies } from "./proxy.js";

let browser, port;

before(async () => {
  browser = await launch();
  port = await listen((_, reply) => reply.end());
});

after(() => Promise.all([browser?.close(), stopProxies()]));

const sites = (...names) => [
  ...names.map((name) => ingress(name, `${name}.test`, { "/": "web", "/old": "gone" })),
  ...service("web", [port]),
];

async function start(t, manifests, fragment, options) {
  const proxy = await serve(manifests);
  return { proxy, page: await open(t, browser, proxy.url + fragment, options) };
}

// These spend their time waiting for polls.
describe("as things change", { concurrency: 4 }, () => {
  test("a refresh keeps the focus, the place on the screen and what is open", async (t) => {
    const names = Array.from({ length: 30 }, (_, index) => `m${index + 10}`);
    const { proxy, page } = await start(t, sites(...names), "#routes");
    const row = await see(page, "tr", "m25.test", "prefix /old");
    const summary = row.locator("summary");
    await summary.click();
    await page.mouse.move(0, 0);
    const { y } = await row.boundingBox();
    proxy.apply(sites("a", ...names));
    await see(page, "#pager", "62 in all");
    assert.ok(await hasFocus(summary));
    assert.ok(await row.locator(".problem").first().isVisible());
    assert.ok(Math.abs((await row.boundingBox()).y - y) < 2);
  });

  test("a selection or a pause holds the view", async (t) => {
    const { proxy, page } = await start(t, sites("a"), "#failures");
    await proxy.send("first.test", "/");
    await (await see(page, "b", "first.test")).selectText();
    await proxy.send("second.test", "/");
    await see(page, "#notice", "Held while text is selected");
    assert.equal(await page.evaluate(() => String(getSelection())), "first.test");

    await page.keyboard.press("p");
    await page.evaluate(() => getSelection().empty());
    await polled(page);
    await see(page, "#notice", "Paused");
    assert.equal(await page.locator("tbody tr").count(), 1);
    await page.getByRole("button", { name: "Resume" }).click();
    await see(page, "tbody tr:first-child", "second.test");
  });

  test("a rollout is seen to begin and to be aborted", async (t) => {
    const route = trafficRoute("shop", {
      domain: "shop.test",
      rollout: { duration: "10h", abortAboveErrorPercent: 5 },
      traffic: [{ configurationName: "shop", percent: 100 }],
    });
    const failing = await listen((_, reply) => reply.writeHead(500).end());
    const first = [route, ...revision("shop", 1, port)];
    const { proxy, page } = await start(t, first, "#splits");
    proxy.apply([...first, ...revision("shop", 2, failing)]);
    await see(page, ".split", "RollingOut", "shop-v2 has 5% of shop");
    await see(page, ".split tr", "default/shop-v1:80", "95%");
    for (let sent = 0; sent < 500; sent++) await proxy.send("shop.test", "/");
    await see(page, ".split", "RevisionAborted", /aborted shop-v2/);
  });

  test("an ejection is seen", async (t) => {
    const sick = await listen((request) => request.socket.destroy());
    const manifests = [ingress("a", "a.test", { "/": "web" }), ...service("web", [port, sick])];
    const { proxy, page } = await start(t, manifests, "#backends");
    await see(page, "tr", "2 of 2");
    for (let sent = 0; sent < 40; sent++) await proxy.send("a.test", "/");
    await see(page, ".endpoint", `127.0.0.1:${sick}`, /\d ejection/);
    await see(page, "td", /[1-9][\d.]*\/s/, "40 in all");
  });

  test("a hidden tab does not poll", async (t) => {
    const { page } = await start(t, sites("a"), "#routes");
    await page.clock.install();
    // A headless tab is never hidden.
    const setHidden = (value) =>
      page.evaluate((value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
      }, value);
    await polled(page);
    await setHidden(true);
    await page.evaluate(() => {
      const { fetch } = window;
      window.calls = 0;
      window.fetch = (...args) => (window.calls++, fetch(...args));
    });
    await page.clock.runFor(60_000);
    assert.equal(await page.evaluate(() => window.calls), 0);
    await setHidden(false);
    assert.ok(await page.evaluate(() => window.calls));
  });

  test("when the proxy goes away, what it last said stays", async (t) => {
    const { proxy, page } = await start(t, sites("a"), "#routes", { mayFail: true });
    await proxy.stop();
    await see(page, "#notice", "The proxy does not answer", /as of \d\d:\d\d:\d\d UTC/);
    await see(page, "#process", "unreachable");
    await see(page, "tr", "a.test");
    await show(page, "Backends");
    await see(page, "[role=alert]", "The proxy does not answer");
  });

  test("under a path, as with kubectl proxy, it outlives a restart", async (t) => {
    const prefix = "/api/v1/namespaces/gunwale/pods/gunwale-0:9901/proxy/";
    let proxy = await serve(sites("before"));
    const relay = await listen((request, reply) => {
      const forwarded = http.get(proxy.url + request.url.slice(prefix.length), (answer) =>
        answer.on("error", () => reply.destroy()).pipe(reply.writeHead(answer.statusCode, answer.headers)),
      );
      forwarded.on("error", () => reply.destroy());
    });
    const page = await open(t, browser, `http://127.0.0.1:${relay}${prefix}#routes`, { mayFail: true });
    await see(page, "tr", "before.test");
    await proxy.stop();
    await see(page, "#process", "unreachable");
    proxy = await serve(sites("after"));
    await see(page, "tr", "after.test");
    await see(page, "#process", "ready");
    assert.equal(await page.innerText("#notice"), "");
  });
});

test("10,000 routes are paged and searched, and the URL remembers where", async (t) => {
  const paths = Object.fromEntries(Array.from({ length: 10 }, (_, index) => [`/p${index}`, "web"]));
  const all = Array.from({ length: 1000 }, (_, index) =>
    ingress(`site-${index}`, `site-${index}.test`, paths),
  );
  const { proxy, page } = await start(t, [...all, ...service("web", [port])], "#routes");
  await see(page, "#pager", "1–100 of 10,000");
  assert.equal(await page.locator("tbody tr").count(), 100);
  await page.keyboard.press("]");
  await see(page, "#pager", "101–200 of 10,000");

  await page.getByRole("searchbox").pressSequentially("site-777.test /p3");
  await see(page, "#pager", /^1 found/);
  assert.equal(new URL(page.url()).hash, "#routes?q=site-777.test+%2Fp3");
  await page.reload();
  await see(page, "tbody tr:only-child", "site-777.test", "prefix /p3");
  await page.getByRole("searchbox").fill("no such thing");
  await see(page, ".empty", "Nothing matches");

  await page.goto(`${proxy.url}#routes?offset=50000`);
  await see(page, "#pager", "9,901–10,000 of 10,000");
});
