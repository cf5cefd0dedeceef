// What the tests of peers and of the console's pages share: arguments, the API, and watched pages.

import assert from "node:assert/strict";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { newPage, reportProblem, signIn } from "./steps.mjs";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { secret: { type: "string" } } });
if (positionals.length !== 2 || !values.secret) {
  console.error(`usage: node ${process.argv[1]} BASE_URL VIDEO_KEY --secret TEXT`);
  process.exit(2);
}
export const base = new URL(positionals[0].replace(/\/?$/, "/")).href;
export const key = positionals[1];
export const encodedKey = key.split("/").map(encodeURIComponent).join("/");

/** Each page's bytes from the origin, as the browser reports them. An answer that is cut short counts in full. */
export const originBytesOf = new Map();

/** Calls the API as the operator. The request is a POST if it has a body. */
export async function api(path, body) {
  const response = await fetch(new URL(path, base), {
    headers: { Authorization: `Bearer ${values.secret}`, "Content-Type": "application/json" },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  if (!response.ok) assert.fail(`${path} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

export const swarm = () => api(`v1/swarm?name=${encodeURIComponent(key)}`);

/** Opens a page, and reports a problem if it contacts any host but the server and `site`. */
export async function newWatchedPage(site = base) {
  // WebRTC hides loopback, and masks other addresses with multicast DNS, unless the page may use the microphone.
  const page = await newPage({ permissions: ["microphone"] });
  await page.addInitScript({ path: join(import.meta.dirname, "peer-witness.js") });
  page.on("response", (response) => {
    const bytes = response.url().includes("/v1/play/") ? Number(response.headers()["content-length"]) : 0;
    originBytesOf.set(page, (originBytesOf.get(page) ?? 0) + bytes);
  });
  const allowed = [base, base.replace(/^http/, "ws"), site, "blob:", "data:"];
  for (const contact of ["request", "websocket"]) {
    page.on(contact, (made) => {
      if (!allowed.some((start) => made.url().startsWith(start))) reportProblem(`a page contacted ${made.url()}`);
    });
  }
  return page;
}

export async function openConsole(hash = "") {
  const page = await newWatchedPage();
  await page.goto(`${base}#${hash}`);
  await signIn(page, values.secret);
  return page;
}
