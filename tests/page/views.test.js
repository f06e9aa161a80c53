// What each view shows, and that it can be read in either scheme, at any width and by keyboard.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import axe from "axe-core";
import { VIEWS, ask, hasFocus, launch, open, see, show, shown } from "./browser.js";
import { ingress, revision, routePolicy, service, tlsSecret, trafficRoute } from "./manifests.js";
import { listen, serve, startProxy, stopProxies } from "./proxy.js";

const LONG_HOST = `${Array(3).fill("x".repeat(60)).join(".")}.test`;

let browser, proxy, sickPort;

before(async () => {
  const port = await listen((_, reply) => reply.end());
  sickPort = await listen((request) => request.socket.destroy());
  const check = { "gunwale.dev/health-check-path": "/", "gunwale.dev/health-check-interval": "100ms" };
  const traffic = [
    { revisionName: "blog-v1", percent: 80 },
    { revisionName: "blog-v2", percent: 20 },
  ];
  browser = await launch();
  proxy = await serve([
    ingress("shop", "shop.test", { "/": "web", "/api": "api", "/broken": "broken" }),
    ingress("legacy", "legacy.test", { "/": "gone" }),
    ingress("late", "late.test", { "/": "web" }, { tls: "late" }),
    ingress("soon", "soon.test", { "/": "web" }, { tls: "soon" }),
    ingress("l".repeat(200), LONG_HOST, { [`/${"y".repeat(900)}`]: "web" }),
    trafficRoute("blog", { domain: "blog.test", traffic }),
    routePolicy("office", "late", { ipAccess: { deny: ["192.0.2.0/24"] } }),
    routePolicy("lost", "absent", { httpsRedirect: true }),
    tlsSecret("late", "late.test", 90),
    tlsSecret("soon", "soon.test", 3),
    ...service("web", [port]),
    ...service("api", [port, sickPort], { annotations: check, zone: "zone-b" }),
    ...service("broken", [sickPort]),
    ...revision("blog", 1, port),
    ...revision("blog", 2, port),
  ]);
  assert.equal(await proxy.send("shop.test", "/broken/cart"), 502);
  assert.equal(await proxy.send("nowhere.test", `/${"z".repeat(2000)}`), 404);
});

after(() => Promise.all([browser?.close(), stopProxies()]));

test("routes have their source and problems", async (t) => {
  const page = await open(t, browser, `${proxy.url}#routes`);
  await see(
    page,
    "tr",
    "shop.test",
    "prefix /api",
    "default/api:80",
    "Ingress default/shop",
    /manifests\.yaml:\d+/,
  );
  const legacy = await see(page, "tr", "legacy.test", /degraded|refused/);
  await legacy.locator("summary").click();
  await see(page, ".problem", "gone");
  await show(page, "Problems");
  await see(page, "tr", "Ingress default/legacy", "gone");
});

test("backends have health and zone, and lead to their routes", async (t) => {
  const page = await open(t, browser, `${proxy.url}#backends`);
  await see(page, ".endpoint", "unhealthy", `127.0.0.1:${sickPort}`, "zone-b");
  const api = await see(page, "tr", "default/api:80", "1 of 2");
  await api.getByRole("link").click();
  await see(page, "tr", "prefix /api");
  assert.equal(await page.getByRole("searchbox").inputValue(), '"default/api:80"');
});

test("a policy shows its effect, and leads to the rules that it covers", async (t) => {
  const page = await open(t, browser, `${proxy.url}#policies`);
  await see(page, "tbody tr:first-child", "lost", "Ingress default/absent", "TargetNotFound");
  const row = await see(page, "tr", "office", "Ingress default/late", "check the client's address");
  await row.getByRole("link", { name: "Filters on 1 rule" }).click();
  await see(page, "tbody tr:only-child", "late.test", "RoutePolicy default/office");
});

test("certificates come by expiry", async (t) => {
  const page = await open(t, browser, `${proxy.url}#certificates`);
  await see(page, "tbody tr:first-child", "soon.test", /expires in [23] days/);
  await see(page, "tbody tr:nth-child(2)", "late.test", /expires in (89|90) days/);
});

test("a failure has its reason, and fills the explain box", async (t) => {
  const page = await open(t, browser, `${proxy.url}#failures`);
  const row = await see(
    page,
    "tr",
    "502",
    "backend_failed",
    "GET shop.test/broken/cart",
    "default/broken:80",
  );
  await row.getByRole("button", { name: "Explain" }).click();
  await see(page, "dd", "prefix /broken");
  await see(page, "pre", "GET /broken/cart");
  assert.equal(await page.getByRole("textbox", { name: "URL" }).inputValue(), "http://shop.test/broken/cart");
});

test("explain shows splits, certificates, misses and mistakes", async (t) => {
  const page = await open(t, browser, `${proxy.url}#explain`, { mayFail: true });
  await ask(page, "blog.test");
  await see(page, "section", "Outcome for 80%", "default/blog-v1:80");
  await see(page, "section", "Outcome for 20%", "default/blog-v2:80");
  await ask(page, "https://soon.test/");
  await see(page, "dd", "soon.test", "expires in");
  await ask(page, "http://nowhere.test/");
  await see(page, "#content", "No rule matches", "404");
  await ask(page, "http://shop.test/", "not a header");
  await see(page, "[role=alert]", /header/i);
});

test("the keyboard reaches everything", async (t) => {
  const page = await open(t, browser, proxy.url);
  const { keyboard } = page;
  await keyboard.press("Tab");
  await keyboard.press("Tab");
  await keyboard.press("Enter");
  await shown(page, "Routes");
  for (const [index, view] of VIEWS.entries()) {
    await keyboard.press(String(index + 1));
    await shown(page, view);
  }

  await keyboard.type("2/shop.test prefix /");
  await see(page, "#pager", "3 found");
  await keyboard.press("Escape");
  await keyboard.type("jjjk");
  const row = page.locator("tbody tr").nth(1);
  assert.ok(await hasFocus(row));
  const match = await row.locator("code").innerText();
  await keyboard.press("e");
  await see(page, "dd", `shop.test ${match} `);
  await page.goBack();
  await see(page, "#pager", "3 found");

  await keyboard.press("?");
  await see(page, "#help", "Next and previous row");
  await keyboard.press("Escape");
  await page.locator("#help").waitFor({ state: "hidden" });
});

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 360],
]) {
  test(`every view passes axe and fits, ${colorScheme} at ${width} pixels`, async (t) => {
    const page = await open(t, browser, `${proxy.url}#explain`, {
      colorScheme,
      viewport: { width, height: 720 },
    });
    const red = await page.evaluate(() =>
      Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)),
    );
    assert.equal(red > 128, colorScheme === "light");
    await page.evaluate(axe.source);
    // axe must not see the page change under it.
    await page.keyboard.press("p");
    for (const view of VIEWS) {
      await show(page, view);
      if (view === "Explain") await ask(page, "blog.test");
      // Its preloading of style sheets is a request that the policy forbids.
      const { violations } = await page.evaluate(() =>
        window.axe.run({ preload: false, resultTypes: ["violations"] }),
      );
      assert.deepEqual(
        violations.map(({ id, nodes }) => `${view}: ${id}: ${nodes[0].html}`),
        [],
      );
      const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
      assert.ok(overflow <= 0, `${view} is ${overflow} pixels too wide`);
    }
  });
}

test("empty lists say so", async (t) => {
  const bare = await serve([]);
  const page = await open(t, browser, `${bare.url}#nonsense?offset=-1`);
  for (const view of VIEWS) {
    await show(page, view);
    await see(page, ".empty:not(.alarm)", /No /);
  }
});

test("the demo is alive", async (t) => {
  const demo = await startProxy("demo");
  const page = await open(t, browser, demo.url);
  await see(page, "[aria-label=Requests] b", /[1-9]/);
  await see(page, "[aria-label=Latency] b", /\d m?s/);
  await see(page, "table[aria-label=Failures] tbody tr", "localhost");
  await see(page, ".panel", "Splits", "%");
});
