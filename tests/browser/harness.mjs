// What the tests of peers and of the console's pages share: arguments, the API, watched pages, and steps.

import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { launchChromium } from "./chromium.mjs";

/** Only there to end a run that hangs: nothing here is a test of speed. */
const PATIENCE_MS = 90_000;

const { values, positionals } = parseArgs({ allowPositionals: true, options: { secret: { type: "string" } } });
if (positionals.length !== 2 || !values.secret) {
  console.error(`usage: node ${process.argv[1]} BASE_URL VIDEO_KEY --secret TEXT`);
  process.exit(2);
}
export const base = new URL(positionals[0].replace(/\/?$/, "/")).href;
export const key = positionals[1];
export const encodedKey = key.split("/").map(encodeURIComponent).join("/");

/** By page, as the browser saw them and not the code under test. An answer that is cut short counts whole. */
export const originBytesOf = new Map();

const problems = [];
let launching;

/** As the operator; with a body, a POST. */
export async function api(path, body) {
  const response = await fetch(new URL(path, base), {
    headers: { Authorization: `Bearer ${values.secret}`, "Content-Type": "application/json" },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  if (!response.ok) assert.fail(`${path} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

export const swarm = () => api(`v1/swarm?name=${encodeURIComponent(key)}`);

/** Waits for an outcome, but no longer than to the first problem. */
export async function until(outcome, holds) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const value = await holds();
    if (value) return value;
    assert(problems.length === 0 && Date.now() < deadline, `gave up waiting until ${outcome}`);
    await sleep(100);
  }
}

/** Runs the steps in turn, and ends the process. */
export async function run(...steps) {
  try {
    for (const step of steps) {
      await step();
      console.log(`ok ${step.name}`);
    }
  } catch (error) {
    problems.push(error.stack);
  }
  for (const problem of problems) console.error(`FAILED ${problem}`);
  const status = problems.length > 0 ? 1 : 0;
  await (await launching)?.close();
  process.exit(status);
}

/** A page with storage of its own. It is a problem if it throws, or turns to any host but the server and `site`. */
export async function newPage(site = base) {
  launching ??= launchChromium();
  // Only to a page that may use the microphone does WebRTC show every address, loopback too, and not by multicast DNS.
  const page = await (await launching).newPage({ viewport: { width: 1280, height: 860 }, permissions: ["microphone"] });
  page.setDefaultTimeout(PATIENCE_MS);
  await page.exposeFunction("reportProblem", (problem) => void problems.push(problem));
  await page.addInitScript({ path: join(import.meta.dirname, "peer-witness.js") });
  page.on("pageerror", (error) => problems.push(`page error: ${error.stack}`));
  page.on("dialog", (dialog) => problems.push(`a script opened a dialog: ${dialog.message()}`));
  page.on("response", (response) => {
    const bytes = response.url().includes("/v1/play/") ? Number(response.headers()["content-length"]) : 0;
    originBytesOf.set(page, (originBytesOf.get(page) ?? 0) + bytes);
  });
  const allowed = [base, base.replace(/^http/, "ws"), site, "blob:", "data:"];
  for (const contact of ["request", "websocket"]) {
    page.on(contact, (made) => {
      if (!allowed.some((start) => made.url().startsWith(start))) problems.push(`a page contacted ${made.url()}`);
    });
  }
  return page;
}

export async function openConsole(hash = "") {
  const page = await newPage();
  await page.goto(`${base}#${hash}`);
  await page.getByLabel("API key").fill(values.secret);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("navigation").waitFor();
  return page;
}
