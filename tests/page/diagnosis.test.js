// The ways from a symptom to its cause.

import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { ask, launch, open, see, show } from "./browser.js";
import { ingress, service, tlsSecret } from "./manifests.js";
import { listen, serve, serveCluster, startProxy, stopProxies } from "./proxy.js";

const NGINX = "nginx.ingress.kubernetes.io";

let browser, port;

before(async () => {
  browser = await launch();
  port = await listen((_, reply) => reply.end());
});

after(() => Promise.all([browser?.close(), stopProxies()]));

async function start(t, manifests, fragment, ...flags) {
  const proxy = await serve([...manifests, ...service("web", [port])], ...flags);
  return { proxy, page: await open(t, browser, proxy.url + fragment) };
}

async function unusedPort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function repeat(times, send) {
  for (let sent = 0; sent < times; sent++) await send();
}

const field = (page, name) => page.getByRole("textbox", { name }).inputValue();
const attention = (page, ...texts) => see(page, ".panel", "Needs attention", ...texts);

// These spend their time waiting for polls.
describe("diagnosis", { concurrency: 3 }, () => {
  test("each share of the demo's split shows its own requests", async (t) => {
    const demo = await startProxy("demo");
    await repeat(100, () => demo.send("blog.localhost", "/"));
    await repeat(200, () => demo.send("next.blog.localhost", "/"));
    const page = await open(t, browser, `${demo.url}#splits`);
    const row = (host) => `table[aria-label="Shares of ${host}"] tr`;
    await see(page, row("blog.localhost"), "blog-v1", /\D80 in all/);
    await see(page, row("blog.localhost"), "blog-v2", /\D20 in all/);
    await see(page, row("next.blog.localhost"), "blog-v2", /\D200 in all/);
  });

  test("the overview names a backend that fails, until it recovers", async (t) => {
    let status = 200;
    const api = await listen((_, reply) => reply.writeHead(status).end());
    const { proxy, page } = await start(
      t,
      [ingress("a", "a.test", { "/": "api" }), ...service("api", [api])],
      "",
    );
    await repeat(50, () => proxy.send("a.test", "/"));
    await attention(page, "No trouble");
    status = 500;
    await repeat(4, () => proxy.send("a.test", "/"));
    await attention(page, "default/api:80", "failing");
    status = 200;
    await repeat(16, () => proxy.send("a.test", "/"));
    await attention(page, "No trouble");
  });

  test("the overview names a backend with an endpoint that refuses connections", async (t) => {
    const manifests = [ingress("a", "a.test", { "/": "dead" }), ...service("dead", [await unusedPort()])];
    const { proxy, page } = await start(t, manifests, "");
    await repeat(10, () => proxy.send("a.test", "/"));
    await (await attention(page, "default/dead:80")).getByRole("link").click();
    await see(page, "tr", "default/dead:80", "failing");
  });

  test("a file that does not parse is a problem until it is removed", async (t) => {
    const { proxy, page } = await start(t, [ingress("a", "a.test", { "/": "web" })], "");
    const file = join(proxy.folder, "bad file.yaml");
    writeFileSync(file, "kind: Ingress\nspec: [\n");
    await (await attention(page, "bad file.yaml", "FileNotLoaded")).getByRole("link").click();
    await see(page, "tbody tr:only-child", /bad file\.yaml:\d/, "last good content");
    await see(page, "nav a", "Problems 1");
    await show(page, "Overview");
    rmSync(file);
    await attention(page, "No trouble");
  });

  test("the loss of the API server is a problem, and the routes stay", async (t) => {
    const route = ingress("a", "a.test", { "/": "web" });
    route.spec.ingressClassName = "gunwale";
    const spec = { controller: "gunwale.dev/ingress" };
    const ours = { kind: "IngressClass", metadata: { name: "gunwale", namespace: undefined }, spec };
    const proxy = await serveCluster([route, ours, ...service("web", [port])]);
    const page = await open(t, browser, `${proxy.url}#routes`);
    await see(page, "tr", "a.test", "Ingress default/a");
    proxy.stopApi();
    await see(page, "#process", "ready, stale");
    await see(page, "tr", "a.test");
    await show(page, "Overview");
    await (
      await attention(page, "API server", "WatchFailed")
    )
      .getByRole("link", { name: "API server" })
      .click();
    await see(page, ".problem", "cannot watch");
    await proxy.startApi();
    await see(page, "#process .good", /^ready$/);
  });

  test("an answer has a link, without the headers and the query", async (t) => {
    const { proxy, page } = await start(t, [ingress("a", "a.test", { "/": "web", "/b": "web" })], "#explain");
    await page.getByRole("textbox", { name: "Method" }).fill("PUT");
    await ask(page, "a.test/b/c;sid=hush?colour=hush", "X-Note: hush");
    await see(page, "#pager", "leaves out headers");
    const link = await page.getByRole("link", { name: "Link to this answer" }).evaluate(({ href }) => href);
    assert.equal(link, `${proxy.url}#explain?url=http%3A%2F%2Fa.test%2Fb%2Fc&method=PUT`);
    assert.equal(page.url(), link);

    const other = await open(t, browser, link);
    await see(other, "pre", "PUT /b/c");
    await ask(other, "a.test/next");
    await see(other, "pre", "PUT /next");
    await other.goBack();
    await see(other, "pre", "PUT /b/c");
    assert.equal(await field(other, "URL"), "http://a.test/b/c");
  });

  test("a failure is explained on the listener that it came to", async (t) => {
    const internal = { host: "127.0.0.1", port: await unusedPort() };
    const manifests = [ingress("a", "a.test", { "/": "web" })];
    const { proxy, page } = await start(t, manifests, "#failures", `--internal=127.0.0.1:${internal.port}`);
    assert.equal(await proxy.send("a.test", "/", {}, internal), 404);
    await (await see(page, "tr", "a.test")).getByRole("button", { name: "Explain" }).click();
    await see(page, "section", "internal", "No rule matches");
    await page.reload();
    await see(page, "section", "internal", "No rule matches");
  });

  test("a regex rule is explained with a path that it matches", async (t) => {
    const annotations = { [`${NGINX}/use-regex`]: "true" };
    const route = ingress("a", "a.test", { "/users/[0-9]+/(posts|likes)$": "web" }, { annotations });
    route.spec.rules[0].http.paths[0].pathType = "ImplementationSpecific";
    const { page } = await start(t, [route], "#routes");
    await (await see(page, "tr", "regex")).getByRole("button", { name: "Explain" }).click();
    await see(page, "pre", "GET /users/1/posts");
  });

  test("near misses have the closest host", async (t) => {
    const hosts = [...Array.from({ length: 12 }, (_, index) => `${index + 10}op.test`), "shops.test"];
    const manifests = hosts.map((host) => ingress(host, host, { "/": "web" }));
    const { page } = await start(t, manifests, "#explain?url=shop.test");
    assert.match(await page.locator(".miss").first().innerText(), /^shops\.test/);
  });

  test("a search finds a URL, a name under a wildcard and a canary, and a link finds one object", async (t) => {
    const annotations = { [`${NGINX}/canary`]: "true", [`${NGINX}/canary-weight`]: "10" };
    const manifests = [
      ingress("shop", "shop.test", { "/": "web" }),
      ingress("shop-api", "shop.test", { "/api": "web" }),
      ingress("trial", "shop.test", { "/api": "v2" }, { annotations }),
      ingress("apps", "*.apps.test", { "/": "web" }),
      ...service("v2", [port]),
    ];
    const { page } = await start(t, manifests, "#routes");
    await page.getByRole("link", { name: "default/shop", exact: true }).click();
    await see(page, "tbody tr:only-child", "default/shop");
    for (const [search, text] of [
      ["https://shop.test/api/items?id=7", "prefix /api"],
      ["one.apps.test", "*.apps.test"],
      ["trial", "Canary: Ingress default/trial"],
    ]) {
      await page.getByRole("searchbox").fill(search);
      await see(page, "tbody tr:only-child", text);
    }
  });

  test("a certificate names its Secret", async (t) => {
    const manifests = [
      ingress("a", "a.test", { "/": "web" }, { tls: "pair" }),
      tlsSecret("pair", "a.test", 90),
    ];
    const { page } = await start(t, manifests, "#certificates?q=default/pair");
    await see(page, "td[data-label=Secret]", "default/pair");
  });

  test("a 503 stays above a scanner's 404s, and no row moves under the pointer", async (t) => {
    const { proxy, page } = await start(t, [ingress("a", "a.test", { "/": "gone" })], "");
    assert.equal(await proxy.send("a.test", "/first"), 503);
    await repeat(120, () => proxy.send("b.test", "/wp-admin"));
    await see(page, "tbody tr", "404");
    await see(page, "tbody tr:first-child", "503");
    await show(page, "Failures");
    const row = await see(page, "tbody tr:first-child", "503", "/first");
    await row.hover();
    const box = await row.boundingBox();
    await proxy.send("a.test", "/second");
    await see(page, "#notice", "Held while the pointer is over a row");
    assert.deepEqual(await (await see(page, "tr", "/first")).boundingBox(), box);
    await page.mouse.move(0, 0);
    await see(page, "tbody tr:first-child", "/second");
  });
});
