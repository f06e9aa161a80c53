// Tenants choose names and clients choose paths: neither may become markup, and no secret may show.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after, before, test } from "node:test";
import { VIEWS, ask, launch, open, see, show } from "./browser.js";
import { ingress, secret, service, tlsSecret } from "./manifests.js";
import { listen, serve, stopProxies } from "./proxy.js";

const MARKUP = `<img src=x onerror=alert(1)>`;
const PATH = `/"'><svg/onload=alert(1)>`;
const PASSWORD = "password-4f1c";
const HASH = createHash("sha1").update(PASSWORD).digest("base64");
const BASIC = btoa(`ann:${PASSWORD}`);
const [COOKIE, TOKEN] = ["cookie-77ab", "token-90de"];

let browser, proxy, key;

before(async () => {
  const port = await listen((request) => request.socket.destroy());
  const tls = tlsSecret("tls", "tls.test", 30, MARKUP);
  key = tls.stringData["tls.key"].split("\n")[2];
  browser = await launch();
  proxy = await serve([
    ingress("path", "path.test", { [PATH]: "web" }),
    ingress(MARKUP, "name.test", { "/": "gone" }, { annotations: { "gunwale.dev/retries": MARKUP } }),
    ingress("tls", "tls.test", { "/": "web" }, { tls: "tls" }),
    ingress(
      "private",
      "private.test",
      { "/": "web" },
      { annotations: { "gunwale.dev/auth-secret": "users" } },
    ),
    secret("users", { auth: `ann:{SHA}${HASH}` }),
    tls,
    ...service("web", [port], { zone: `${MARKUP}\u202e` }),
  ]);
  await proxy.send("path.test", `/missing${PATH}`, { "x-request-id": MARKUP });
  const headers = { authorization: `Basic ${BASIC}`, cookie: `session=${COOKIE}` };
  assert.equal(await proxy.send("private.test", `/?token=${TOKEN}`, headers), 502);
});

after(() => Promise.all([browser?.close(), stopProxies()]));

test("hostile names, paths and headers stay text", async (t) => {
  const page = await open(t, browser, `${proxy.url}#routes?q=${encodeURIComponent(`${MARKUP} none`)}`);
  const isText = async (...texts) => {
    await see(page, "#content", ...texts);
    assert.equal(
      await page.locator("main :is(img, script, [onload], [onerror], a[href]:not([href^='#']))").count(),
      0,
    );
  };
  await isText("Nothing matches", MARKUP);
  const expected = {
    Overview: [MARKUP],
    Routes: [MARKUP, "onload=alert(1)"],
    Problems: [MARKUP],
    Backends: [MARKUP, "\\u{202e}"],
    Certificates: ["img src=x onerror"],
    Failures: ["onload=alert(1)"],
  };
  for (const [view, texts] of Object.entries(expected)) {
    await show(page, view);
    await isText(...texts);
  }
  await show(page, "Explain");
  await ask(page, "tls.test/", `X-Note: ${MARKUP}`);
  await isText(`x-note: ${MARKUP}`);
});

test("no credential is shown, sent to the page or stored", async (t) => {
  const page = await open(t, browser, `${proxy.url}#explain`);
  const seen = [];
  await page.route("**/api/**", async (route) => {
    const response = await route.fetch();
    seen.push(await response.text());
    await route.fulfill({ response });
  });
  for (const host of ["private.test", "tls.test"]) {
    await ask(
      page,
      `${host}/typed-path?token=${TOKEN}`,
      `Authorization: Basic ${BASIC}\nCookie: session=${COOKIE}`,
    );
    await see(page, "dd", host);
    seen.push(await page.content());
    seen.push(decodeURIComponent(page.url()));
  }
  for (const view of VIEWS) {
    await show(page, view);
    if (view === "Failures") await see(page, "tr", "private.test");
    seen.push(await page.content());
  }
  await page.unrouteAll({ behavior: "wait" });
  for (const credential of [PASSWORD, HASH, BASIC, COOKIE, TOKEN, key, "PRIVATE KEY"]) {
    assert.equal(
      seen.find((text) => text.includes(credential)),
      undefined,
      credential,
    );
  }

  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });
  assert.deepEqual(await page.evaluate(() => [sessionStorage.length, history.state]), [0, null]);
  await page.reload();
  await see(page, "dd", "tls.test");
  assert.equal(await page.getByRole("textbox", { name: "URL" }).inputValue(), "http://tls.test/typed-path");
  assert.equal(await page.getByRole("textbox", { name: "Headers" }).inputValue(), "");
});
