// Three viewers watch one stream from FFmpeg, with no settings: two on the viewer's page, one on an operator's own.
// It prints the share of bytes from peers, which is two thirds at best, and each viewer's delay. VIDEO_KEY is ignored.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { api, base, newWatchedPage, originBytesOf } from "./harness.mjs";
import { openExample, playback, playsPast, seen } from "./site.mjs";
import { run, until } from "./steps.mjs";

const NAME = "all hands #1";
/** Sharing is measured over turns of this much video. A slow machine may need several turns to reach `ENOUGH`. */
const TURN_SECONDS = Number(process.env.TURN_SECONDS ?? 8);
/** Peers must carry this share of the bytes. Sharing the video but not the audio gives about 0.47. */
const ENOUGH = 0.55;

const viewers = [];
let stream, encoder, began;
process.on("exit", () => encoder?.kill("SIGKILL"));

await run(firstViewerPlaysAlone, othersJoin, peersCarryTheStream);

async function firstViewerPlaysAlone() {
  stream = await api(`v1/live/${encodeURIComponent(NAME)}`, {});
  const inputs = "-v error -re -f lavfi -i testsrc2=s=256x144:r=24[out0];sine[out1]";
  const output = "-c:v libx264 -preset ultrafast -tune zerolatency -g 48 -c:a aac -f hls -hls_time 2 -method PUT";
  encoder = spawn("ffmpeg", [...`${inputs} ${output}`.split(" "), stream.ingest_url], { stdio: ["ignore", 1, 2] });
  began = Date.now();
  await join(await openViewersPage());
}

async function openViewersPage() {
  const page = await newWatchedPage();
  const token = new URL(stream.playback_url).searchParams.get("token");
  await page.goto(`${base}watch#${new URLSearchParams({ stream: NAME, token })}`);
  return page;
}

async function join(page) {
  await playsPast(page, 0);
  viewers.push(page);
}

async function othersJoin() {
  await join(await openViewersPage());
  await join(await openExample("scripted", stream.playback_url));
  for (const page of viewers) {
    await until("each has links for video and audio", async () => {
      return new Set((await seen(page)).linked.map(({ streamType }) => streamType)).size === 2;
    });
  }
}

async function peersCarryTheStream() {
  await until(`peers carry ${ENOUGH} of the bytes of a turn`, async () => (await playTurn()) >= ENOUGH);
}

async function playTurn() {
  const before = await Promise.all(viewers.map(measure));
  for (const [at, page] of viewers.entries()) await playsPast(page, before[at].time + TURN_SECONDS);
  const after = await Promise.all(viewers.map(measure));
  const gained = (what) => after.reduce((sum, now, at) => sum + now[what] - before[at][what], 0);
  assert(after.every(({ originBytes }) => originBytes > 0), "the origin's bytes were not counted");
  const share = gained("peerBytes") / (gained("peerBytes") + gained("originBytes"));
  const delays = after.map(({ delay }) => delay.toFixed(1)).join(", ");
  console.log(`peers carried ${(100 * share).toFixed(1)}%; ${gained("stalls")} stalls; ${delays} s from encoder to screen`);
  return share;
}

async function measure(page) {
  const [{ peerBytes, stalls, timeOffset }, { time }] = [await seen(page), await playback(page)];
  // FFmpeg's -re reads the first half second at once, and the rest as a camera would give it.
  const delay = (Date.now() - began) / 1000 + 0.5 - (time + timeOffset);
  return { time, delay, stalls, peerBytes, originBytes: originBytesOf.get(page) };
}
