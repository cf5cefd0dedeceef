// An operator's own site, on another origin than the server. Its pages are the manual's examples, word for word.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { api, base, key, newWatchedPage } from "./harness.mjs";
import { until } from "./steps.mjs";

const ROOT = join(import.meta.dirname, "../..");

const manual = await readFile(join(ROOT, "docs/browsers.md"), "utf8");
const [scripted, stock] = Array.from(manual.matchAll(/```html\n(.*?)```/gs), ([, html]) => html);
const files = new Map([
  ["/scripted.html", scripted],
  ["/stock.html", stock],
  ["/without-slots.html", scripted.replace("url });", "url, slots: 0 });")],
  ["/peers.js", await (await fetch(new URL("console/peers.js", base))).text()],
]);
for (const [path] of scripted.matchAll(/node_modules\/[^"]+/g)) {
  files.set(`/${path}`, await readFile(join(ROOT, path)));
}

const server = createServer(({ url }, response) => {
  const type = url.endsWith(".js") ? "text/javascript" : "text/html";
  response.writeHead(files.has(url) ? 200 : 404, { "Content-Type": type });
  response.end(files.get(url));
}).listen(0, "127.0.0.1");
await once(server, "listening");
const site = `http://127.0.0.1:${server.address().port}/`;

let viewers = 0;

/** Opens an example with a token that nobody else has. `prepare` gets the page before it loads. */
export async function openViewer(example, prepare) {
  const { url } = await api("v1/tokens", { video: key, user: `viewer ${viewers++}` });
  return openExample(example, url, prepare);
}

export async function openExample(example, url, prepare) {
  const page = await newWatchedPage(site);
  await prepare?.(page);
  await page.goto(`${site}${example}.html#${new URL(url, base)}`);
  return page;
}

export const seen = (page) => page.evaluate(() => ({ ...globalThis.seen, engine: undefined }));

export const playback = (page) =>
  page.locator("video").evaluate(({ currentTime, duration, ended }) => ({ time: currentTime, duration, ended }));

export const playAt = (page, rate) =>
  page.locator("video").evaluate((video, rate) => (video.playbackRate = rate), rate);

/**
 * Pauses a viewer once it is in the tracker's rooms for video and audio, so that a slow machine plays no further before
 * it is linked. The loader joins each room when it first fetches a segment of that kind.
 */
export async function pauseOnceInRooms(page) {
  await playsPast(page, 0);
  await until("it has video and audio", async () => Object.keys((await seen(page)).reached).length === 2);
  await page.locator("video").evaluate((video) => video.pause());
}

export const playsPast = (page, seconds) =>
  until(`the video plays past ${seconds} s`, async () => (await playback(page)).time > seconds);
