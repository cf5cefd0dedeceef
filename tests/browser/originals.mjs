// Checks that our player leaves an original on a slow link and comes back later, and that it leaves a damaged one.
// The video should be VP9 at about 4 Mbit/s, with a quality under 1 Mbit/s. `damaged.mp4` should lie beside it.

import { key, openConsole } from "./harness.mjs";
import { run, tolerate, until } from "./steps.mjs";

const SLOW_BYTES_PER_SECOND = 1_200_000 / 8;
const DAMAGED_SECONDS = 6;

let page;
let devTools;

await run(startsOnTheOriginal, dropsToTheLadderOnASlowLink, comesBackWhenTheLinkRecovers, playsThroughDamage);

async function startsOnTheOriginal() {
  page = await openConsole(key);
  devTools = await page.context().newCDPSession(page);
  await playsOnIn(/^Playing original$/);
}

async function dropsToTheLadderOnASlowLink() {
  await limitLink(SLOW_BYTES_PER_SECOND);
  // This skips what was fetched over the fast link.
  await page.locator("video").evaluate((video) => (video.currentTime += 70));
  await playsOnIn(/^Playing \d+p$/);
}

async function comesBackWhenTheLinkRecovers() {
  await limitLink(-1);
  await page.locator("video").evaluate((video) => (video.playbackRate = 3));
  await playsOnIn(/^Playing original$/);
}

async function playsThroughDamage() {
  tolerate(/PIPELINE_ERROR_DECODE|CHUNK_DEMUXER_ERROR/);
  const fallback = page.waitForRequest(/original=false/);
  await page.evaluate(() => (globalThis.location.hash = "damaged.mp4"));
  await fallback;
  const hasEnded = ({ ended, currentTime }, seconds) => ended && Math.abs(currentTime - seconds) < 0.1;
  await until("it has played to its end", () => page.locator("video").evaluate(hasEnded, DAMAGED_SECONDS));
}

async function playsOnIn(quality) {
  const time = () => page.locator("video").evaluate(({ currentTime }) => currentTime);
  await page.getByText(quality).waitFor();
  const from = await time();
  await until(`it plays on in ${quality}`, async () => (await time()) > from + 1);
}

async function limitLink(downloadThroughput) {
  const conditions = { offline: false, latency: 0, downloadThroughput, uploadThroughput: -1 };
  await devTools.send("Network.enable");
  await devTools.send("Network.emulateNetworkConditions", conditions);
}
