// Plays a video whose opening has best renditions, and looks at the savings page. It should last 12 s, with no original.

import assert from "node:assert/strict";
import { key, openConsole } from "./harness.mjs";
import { run, until } from "./steps.mjs";

const SECONDS = 12;

let page;

await run(playsAv1WhereItCan, playsH264Otherwise, showsTheWork);

async function playsAv1WhereItCan() {
  page = await openConsole();
  await playsToTheEndIn(/^Playing \d+p-av1$/);
}

async function playsH264Otherwise() {
  await page.getByRole("link", { name: "Home" }).click();
  await page.route("**/master.m3u8?*", (route) => route.continue({ url: route.request().url().replace("av1", "") }));
  await playsToTheEndIn(/^Playing \d+p$/);
  await page.locator("#row-names").getByText("360p best").waitFor();
}

async function showsTheWork() {
  await page.getByRole("link", { name: "Savings" }).click();
  const row = page.getByRole("table", { name: "Videos" }).getByRole("row").filter({ hasText: key });
  await row.waitFor();
  assert.deepEqual((await row.getByRole("cell").allTextContents()).slice(2, 4), ["First 50%", "First 50%"]);
}

async function playsToTheEndIn(quality) {
  const best = page.waitForRequest(/best-0\.m4s$/);
  await page.evaluate((key) => (globalThis.location.hash = key), key);
  await best;
  await page.getByText(quality).waitFor();
  const video = page.locator("video");
  await video.evaluate((video) => (video.playbackRate = 3));
  await until("it has played to its end", () => video.evaluate(({ ended }) => ended));
  const buffered = await video.evaluate(({ buffered }) => [buffered.length, buffered.start(0), buffered.end(0)]);
  assert.deepEqual(buffered.map(Math.round), [1, 0, SECONDS]);
}
