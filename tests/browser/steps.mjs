// Runs steps in Chromium, and fails if one throws or a page meets an error.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromium } from "./chromium.mjs";

/** This only ends a run that hangs. Nothing here is a test of speed. */
const PATIENCE_MS = 90_000;

const problems = [];
const tolerated = [];
let launching;

export function reportProblem(problem) {
  if (!tolerated.some((pattern) => pattern.test(problem))) problems.push(problem);
}

/** From now on, a problem that matches `pattern` is expected. */
export const tolerate = (pattern) => void tolerated.push(pattern);

/** Each page has its own storage, as if it were on another computer. */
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

/** Waits for an outcome, and stops waiting at the first problem. */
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
