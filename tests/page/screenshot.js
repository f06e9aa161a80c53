// Takes the README's picture: the demo, once its charts have filled.

import { launch } from "./browser.js";
import { startProxy } from "./proxy.js";

const FILL_MS = 58_000;

const demo = await startProxy("demo");
const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 828 } });
  await page.goto(demo.url);
  await page.waitForTimeout(FILL_MS);
  await page.screenshot({ path: process.argv[2] });
} finally {
  await Promise.all([browser.close(), demo.stop()]);
}
