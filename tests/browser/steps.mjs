// Runs steps in Chromium, and fails if one throws or a page meets an error.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromium } from "./chromium.mjs";

/** Only there to end a run that hangs: nothing here is a test of speed. */
const PATIENCE_MS = 90_000;

const problems = [];
let launching;

export const reportProblem = (problem) => void problems.push(problem);

/** Each has a storage of its own, as a stranger's would. */
export async function newPage(options) {
  launching ??= launchChromium();
  const page = await (await launching).newPage({ viewport: { width: 1280, height: 860 }, ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => reportProblem(`page error: ${error.stack}`));
  page.on("dialog", (dialog) => reportProblem(`a script opened a dialog: ${dialog.message()}`));
  await page.exposeFunction("reportProblem", reportProblem);
  await page.addInitScript(() => {
    const { addEventListener, reportProblem } = globalThis;
    addEventListener("error", ({ target }) => target.error && reportProblem(target.error.message), true);
    addEventListener("securitypolicyviolation", ({ effectiveDirective, blockedURI }) => {
      reportProblem(`the CSP's ${effectiveDirective} blocked ${blockedURI}`);
    });
  });
  return page;
}

export async function signIn(page, secret) {
  await page.getByLabel("API key").fill(secret);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("navigation").waitFor();
}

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
    reportProblem(error.stack);
  }
  for (const problem of problems) console.error(`FAILED ${problem}`);
  const status = problems.length > 0 ? 1 : 0;
  await (await launching)?.close();
  process.exit(status);
}
