// Uses the console as a viewer would: signs in, plays a video, seeks, and switches quality.
// The video should last 30 s or more, and have AAC audio and two qualities or more.

import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { launchChromium } from "./chromium.mjs";

const USAGE = "usage: node play.mjs BASE_URL VIDEO_KEY [--secret TEXT] [--screenshot FILE]";
/** This only ends a run that hangs. Nothing here is a test of speed. */
const PATIENCE_MS = 60_000;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { secret: { type: "string" }, screenshot: { type: "string" } },
});
if (positionals.length !== 2) {
  console.error(USAGE);
  process.exit(2);
}
const base = new URL(positionals[0].replace(/\/?$/, "/")).href;
const key = positionals[1];

const problems = [];
const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
page.setDefaultTimeout(PATIENCE_MS);

try {
  await listenForProblems();
  await page.goto(base);
  const steps = [options.secret ? signIn : needsNoSignIn, play, seek, switchQuality, seeSegments];
  for (const step of steps) {
    await step();
    console.log(`ok ${step.name}`);
  }
} catch (error) {
  problems.push(error.stack);
} finally {
  if (options.screenshot) await page.screenshot({ path: options.screenshot }).catch((error) => problems.push(error));
  // Closing the browser cuts requests short, which is no fault of the page.
  const found = [...problems];
  await browser.close();
  for (const problem of found) console.error(`FAILED ${problem}`);
  process.exitCode = found.length > 0 ? 1 : 0;
}

async function listenForProblems() {
  await page.exposeFunction("reportProblem", (problem) => void problems.push(problem));
  await page.addInitScript({ path: join(import.meta.dirname, "witness.js") });
  page.on("pageerror", (error) => problems.push(`page error: ${error.stack}`));
  page.on("console", (message) => {
    const askedToSignIn = options.secret && message.text().includes("status of 401");
    if (message.type() === "error" && !askedToSignIn) problems.push(`${message.text()} ${message.location().url}`);
  });
  page.on("request", (request) => {
    const url = request.url();
    if (!url.startsWith(base) && !/^(blob|data):/.test(url)) problems.push(`a request left the server: ${url}`);
  });
}

async function signIn() {
  async function submit(apiKey) {
    await page.getByLabel("API key").fill(apiKey);
    await page.getByRole("button", { name: "Sign in" }).click();
  }
  await submit(`not-${options.secret}`);
  await until("a wrong key shows an error", () => page.getByRole("alert").textContent());
  assert(await page.getByRole("navigation").isHidden(), "a wrong key opened the library");

  await submit(options.secret);
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  assert.equal(await page.evaluate(() => localStorage.length), 0, "the key must not outlive the tab");
}

async function needsNoSignIn() {
  await page.getByRole("navigation").waitFor();
  assert(await page.getByLabel("API key").isHidden(), "a server without a secret asks for a key");
}

async function play() {
  await page.getByRole("searchbox").fill(key);
  await page.getByRole("link").and(page.getByText(key, { exact: true })).click();
  await playsPast(1);
  assert.equal(await page.locator("#title").textContent(), key, "the name is shown as it is written");
  assert.equal(decodeURIComponent(new URL(page.url()).hash), `#${key}`, "the URL holds the video");
  await page.getByRole("searchbox").clear();

  const { height, audioBytes } = await playback();
  assert(height > 0, "there is no video");
  assert(audioBytes > 0, "there is no audio");
}

async function seek() {
  const { duration, bufferedTo } = await playback();
  const slider = page.getByRole("slider", { name: "Segment" });
  const { width, height } = await slider.boundingBox();
  // This position is beyond what the player has fetched, and leaves time for the steps that follow.
  await slider.click({ position: { x: width * 0.63, y: height / 2 } });
  await page.mouse.move(0, 0);

  const { time } = await playback();
  assert(time > duration / 2, `a click on the timeline led to ${time} s of ${duration}`);
  assert(time > bufferedTo, `the seek to ${time} s was not cold: the player had fetched up to ${bufferedTo} s`);
  await playsPast(time + 1);
}

async function switchQuality() {
  const menu = page.getByLabel("Quality");
  const before = await playback();
  const [auto, ...names] = await menu.getByRole("option").allTextContents();
  assert.equal(auto, "Auto");
  const name = names.findLast((name) => parseInt(name) !== before.height);
  assert(name, `the menu offers nothing but ${before.height}p`);

  await menu.selectOption({ label: name });
  await until(`the video is ${name}`, async () => (await playback()).height === parseInt(name));
  await page.getByText(`Playing ${name}`).waitFor();
  await playsPast((await playback()).time + 1);
}

async function seeSegments() {
  const names = await page.locator("#row-names > *").allTextContents();
  const playing = (await page.locator("#playing").textContent()).replace("Playing ", "");
  const segment = await page.getByRole("slider", { name: "Segment" }).getAttribute("aria-valuenow");
  const made = page.locator(".alone, .merged, .copied, .audio, .earlier");
  const cells = (column) => page.locator(`[data-segment="${column}"] .cell`);

  for (const name of [playing, "audio-original"]) {
    assert(names.includes(name), `the timeline has no row for ${name}`);
    const cell = cells(segment).nth(names.indexOf(name));
    await until(`segment ${segment} of ${name} is filled`, () => cell.and(made).count());
  }
  await until("the first segment is filled", () => cells(0).and(made).count());
}

function playback() {
  return page.locator("video").evaluate((video) => ({
    time: video.currentTime,
    duration: video.duration,
    height: video.videoHeight,
    moving: !video.paused && !video.seeking,
    bufferedTo: video.buffered.length > 0 ? video.buffered.end(video.buffered.length - 1) : 0,
    audioBytes: video.webkitAudioDecodedByteCount,
  }));
}

function playsPast(seconds) {
  return until(`the video plays past ${seconds} s`, async () => {
    const { time, moving } = await playback();
    return moving && time > seconds;
  });
}

/** Waits for an outcome, and stops waiting at the first problem. */
async function until(outcome, holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert(problems.length === 0 && Date.now() < deadline, `gave up waiting until ${outcome}`);
    await sleep(100);
  }
}
