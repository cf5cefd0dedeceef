// Four viewers play one video from start to end: the console, two pages with peers.js and a stock player. At least half
// of all their bytes must come from each other. The video should last 120 s, and have audio and one quality.

import assert from "node:assert/strict";
import { encodedKey, openConsole, originBytesOf, swarm } from "./harness.mjs";
import { openViewer, pauseOnceInRooms, playAt, playback, playsPast, seen } from "./site.mjs";
import { run, until } from "./steps.mjs";

const FASTEST = 16;

const viewers = new Map();

await run(firstViewerPlaysAlone, othersPlayFromPeers, peersCarriedHalf, trackerHeardOfIt);

async function firstViewerPlaysAlone() {
  const page = await openConsole(encodedKey);
  viewers.set("console", page);
  await playsPast(page, 0);
  await playAt(page, FASTEST);
  await until("the first viewer reaches the end", async () => (await playback(page)).ended);
}

async function othersPlayFromPeers() {
  const others = { "peers.js 1": "scripted", "peers.js 2": "scripted", stock: "stock" };
  await Promise.all(Object.entries(others).map(([name, example]) => playThrough(name, example)));
}

/** A faster player fetches more from the origin, so a viewer speeds up only through what it has already fetched. */
async function playThrough(name, example) {
  const page = await openViewer(example);
  viewers.set(name, page);
  await pauseOnceInRooms(page);
  await until(`${name} has links for video and audio`, async () => {
    return new Set((await seen(page)).linked.map(({ streamType }) => streamType)).size === 2;
  });
  await page.locator("video").evaluate((video) => video.play());
  await until(`${name} reaches the end`, async () => {
    const [{ time, duration, ended }, { reached }] = [await playback(page), await seen(page)];
    const fetchedTo = Math.min(reached.main ?? 0, reached.secondary ?? 0);
    await playAt(page, fetchedTo > duration - 1 ? FASTEST : fetchedTo - time > 45 ? 2 : 1);
    return ended;
  });
}

async function peersCarriedHalf() {
  let [fromPeers, fromOrigin] = [0, 0];
  for (const [name, page] of viewers) {
    const { peerBytes } = await seen(page);
    const originBytes = originBytesOf.get(page);
    console.log(`${name}: ${peerBytes} bytes from peers, ${originBytes} from the origin`);
    assert(originBytes > 0, `the origin's bytes to ${name} were not counted`);
    assert(name === "console" || peerBytes > originBytes, `${name} fetched most from the origin`);
    fromPeers += peerBytes;
    fromOrigin += originBytes;
  }
  const share = fromPeers / (fromPeers + fromOrigin);
  console.log(`peers carried ${(100 * share).toFixed(1)}%`);
  assert(share >= 0.5, "peers carried less than half");
}

async function trackerHeardOfIt() {
  await until("the tracker knows of bytes, labels and a link's speed", async () => {
    const { peers, peer_bytes, origin_bytes } = await swarm();
    const isMeasured = ({ label, links }) => label !== null && links.some(({ mbps }) => mbps > 0);
    return peer_bytes > 0 && origin_bytes > 0 && peers.some(isMeasured);
  });
}
