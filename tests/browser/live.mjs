// Makes a stream in the console, opens its viewer's link, and only then runs the command that the console prints.
// With a second clip, the encoder is killed once the first plays, and starts again with that one.
// It prints the delay from encoder to screen.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { newPage, run, signIn, until } from "./steps.mjs";

const USAGE = "usage: node live.mjs BASE_URL CLIP [CLIP] [--secret TEXT] [--stream NAME] [--screenshots PREFIX]";

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    secret: { type: "string" },
    stream: { type: "string", default: "<b>東京 100% #1's" },
    screenshots: { type: "string" },
  },
});
const [base, clip, secondClip] = positionals;
assert(clip, USAGE);

const [operator, viewer] = [await newPage(), await newPage()];
const video = viewer.locator("video");
const row = operator.getByLabel("Live streams").getByRole("listitem").filter({ has: operator.getByText(options.stream, { exact: true }) });
const field = (label) => row.getByLabel(label, { exact: true }).inputValue();
const shown = (text) => row.getByText(text).first().waitFor();
let encoder;
process.on("exit", () => encoder?.kill("SIGKILL"));

const whileOnAir = secondClip ? [findAudience, reconnect] : [];
await run(create, openEarly, showRefusal, playLive, ...whileOnAir, playToEnd, playRecording);

async function create() {
  await operator.goto(base);
  if (options.secret) await signIn(operator, options.secret);
  await operator.getByLabel("Stream name").fill(options.stream);
  await operator.getByRole("button", { name: "New stream" }).click();
  await shown(options.stream);
}

async function openEarly() {
  await viewer.goto(await field("Viewer's link"));
  await viewer.getByText("has not begun").waitFor();
  assert.equal(await viewer.getByRole("heading").textContent(), options.stream);
  await video.evaluate((video) => {
    video.starts = 0;
    video.addEventListener("loadedmetadata", () => video.starts++);
  });
}

async function showRefusal() {
  await fetch(new URL("../mistyped/index0.ts", await field("Ingest URL")), { method: "PUT", body: "x" });
  await shown("index0.ts was refused: the stream key is wrong");
}

async function publish(file) {
  const command = (await field("Publish a file")).replace("INPUT", '"$0" -v error');
  encoder = spawn("sh", ["-c", `exec ${command}`, file], { stdio: ["ignore", "ignore", "inherit"] });
}

async function playLive() {
  await publish(clip);
  const began = Date.now();
  await until("it plays", async () => (await playback()).time > 3);
  const { time, now, audioBytes } = await playback();
  // FFmpeg's -re reads the first half second at once, and the rest as a camera would give it.
  console.log(`${((now - began) / 1000 - time + 0.5).toFixed(1)} s from encoder to screen`);
  assert(audioBytes > 0, "there is no sound");
  if (!options.screenshots) return;
  await operator.screenshot({ path: `${options.screenshots}console.png` });
  await viewer.screenshot({ path: `${options.screenshots}viewer.png` });
}

async function findAudience() {
  await shown(/encoding .*audio/);
  const swarm = new URL(`v1/swarm?${new URLSearchParams({ name: `.live/${options.stream}` })}`, base);
  const headers = { Authorization: `Bearer ${options.secret}` };
  await until("the viewer is in the swarm", async () => (await (await fetch(swarm, { headers })).json()).peers.length);
  const tile = operator.getByRole("link").filter({ hasText: "On air" }).first();
  assert.equal(await tile.getAttribute("href"), await field("Viewer's link"), "the recommender leads to the stream");
}

async function reconnect() {
  encoder.kill("SIGKILL");
  await once(encoder, "exit");
  await publish(secondClip);
}

async function playToEnd() {
  await shown("Recorded");
  await until("it has played to the end", async () => (await playback()).ended);
  const { time, starts } = await playback();
  const info = (await field("Playlist")).replace("master.m3u8", "info");
  const { duration } = await (await fetch(info)).json();
  assert(Math.abs(time - duration) < 0.2, `it ended at ${time} s of ${duration}`);
  assert.equal(starts, 1, "the player had to start again");
}

async function playRecording() {
  await viewer.reload();
  await viewer.getByText("Recording").waitFor();
  await until("the recording plays", async () => (await playback()).time > 0.5);
}

function playback() {
  return video.evaluate((video) => ({
    now: Date.now(),
    time: video.currentTime,
    ended: video.ended,
    starts: video.starts,
    audioBytes: video.webkitAudioDecodedByteCount,
  }));
}
