// Runs steps in Chromium, and fails if one throws or a page meets an error.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromium } from "./chromium.mjs";

/** Only there to end a run that hangs: nothing here is a test of speed. */
const PATIENCE_MS = 90_000;

const problems = [];
const browser = await launchChromium();

/** Each has a storage of its own, as a stranger's would. */
export async function newPage() {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => problems.push(`page error: ${error.stack}`));
  await page.exposeFunction("reportProblem", (problem) => void problems.push(problem));
  await page.addInitScript(() => {
    const { addEventListener, reportProblem } = globalThis;
    addEventListener("error", ({ target }) => target.error && reportProblem(target.error.message), true);
    addEventListener("securitypolicyviolation", ({ blockedURI }) => reportProblem(`the CSP blocked ${blockedURI}`));
  });
  return page;
}

/** Waits for an outcome, but no longer than to the first problem. */
export async function until(outcome, holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert(problems.length === 0 && Date.now() < deadline, `gave up waiting until ${outcome}`);
    await sleep(100);
  }
}

export async function run(steps) {
  try {
    for (const step of steps) {
      await step();
      console.log(`ok ${step.name}`);
    }
  } catch (error) {
    problems.push(error.stack);
  }
  for (const problem of problems) console.error(`FAILED ${problem}`);
  process.exitCode = problems.length > 0 ? 1 : 0;
  await browser.close();
}
