// Tests the console's shelves, its record of viewings, and its swarm and models pages. Any short video will do.

import assert from "node:assert/strict";
import { api, encodedKey, key, openConsole } from "./harness.mjs";
import { run, until } from "./steps.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const USER = `Ada ${MARKUP}`;
const CHANNEL = `news/${MARKUP} 100% #1`;

let page;
const shelf = (name) => page.getByRole("list", { name }).getByRole("link");
const go = (hash) => page.evaluate((hash) => (globalThis.location.hash = hash), hash);
const showsNoMarkup = async () => assert.equal(await page.locator("img").count(), 0, "a name was taken for markup");

await run(offerLibraryAndChannels, recordViewing, recommendWhatWasWatched, drawSwarm, listModels, explainRuns);

async function offerLibraryAndChannels() {
  await api("v1/channels", { on_air: [{ channel: CHANNEL, viewers: 1200 }] });
  page = await openConsole();
  for (const name of ["Your channels", "Discover"]) {
    await shelf(name).filter({ hasText: key }).waitFor();
    await shelf(name).filter({ hasText: CHANNEL }).filter({ hasText: "On air · 1,200 viewers" }).waitFor();
  }
  await showsNoMarkup();
}

async function recordViewing() {
  const viewings = [];
  page.on("response", (response) => {
    const isRecorded = response.url().endsWith("/v1/watches") && response.ok();
    if (isRecorded) viewings.push(...response.request().postDataJSON().events);
  });
  await page.getByLabel("Watching as").fill(USER);
  await page.keyboard.press("Enter");
  await shelf("Discover").filter({ hasText: key }).click();
  const started = await until("the viewing is recorded", () => viewings[0]);
  assert.deepEqual(started, { user: USER, channel: key, start: started.start });
  await page.getByText("1 in the swarm").waitFor();

  await page.getByRole("link", { name: "Home" }).click();
  const { stop, ...same } = await until("its end is recorded", () => viewings[1]);
  assert.deepEqual(same, started);
  assert(stop >= started.start);
}

async function recommendWhatWasWatched() {
  await page.reload();
  await shelf("Your channels").filter({ hasText: key }).filter({ hasText: "You watched it recently" }).waitFor();
  assert.equal(await page.getByLabel("Watching as").inputValue(), USER);
  assert.equal(await shelf("Discover").filter({ hasText: key }).count(), 0, "what was watched is no discovery");
  assert.equal(await shelf("Discover").filter({ hasText: CHANNEL }).count(), 1);
}

async function drawSwarm() {
  const name = `${encodedKey}/${encodeURIComponent(MARKUP)}`;
  const report = (body) => api(`v1/swarms/${name}/reports`, body);
  const bytes = { peer_bytes: 3e6, origin_bytes: 1e6 };
  await report({ peer: MARKUP, qualities: [0.1], ...bytes });
  await go(`/swarm/${name}`);
  await page.getByText("1 in the swarm").waitFor();
  // A lone peer is drawn in the middle of the map, which is where `hover` points.
  await page.getByRole("img", { name: "1 peer" }).hover();
  await page.getByText(`${MARKUP} · bad · 0 links`).waitFor();

  await report({ peer: "a", qualities: [1], links: [{ peer: "b", mbps: 80 }], ...bytes });
  await report({ peer: "b", qualities: [0.7], links: [{ peer: "a", mbps: 60 }, { peer: MARKUP, mbps: 1 }], ...bytes });
  await page.getByRole("img", { name: "3 peers, with 1 group" }).waitFor();
  await page.getByText("67% good or excellent").waitFor();
  await page.getByText("75% of the bytes came from peers").waitFor();
  await page.getByTitle("Report 1: 1 bad, 0 poor, 0 fair, 1 good, 1 excellent").waitFor();
  assert.equal(await page.locator("#swarm-name").textContent(), `${key}/${MARKUP}`);
  await showsNoMarkup();
}

async function listModels() {
  const { models } = await api("v1/models");
  assert(models.length > 0);
  await page.getByRole("link", { name: "Models", exact: true }).click();
  for (const { name, current } of models) {
    await page.getByRole("region", { name }).getByText(`Serving ${current}`).waitFor();
  }
}

/** A new server has no history, so this one is made up. */
async function explainRuns() {
  const version = (version, scores) => ({ version, created: 1.7e12, data: MARKUP, seed: 1, scores });
  const runs = [
    { at: 1.7e12, outcome: "refused", reason: `It scored worse on ${MARKUP}`, version: null },
    { at: 1.7e12, outcome: "promoted", reason: "It scored better", version: "bbb" },
    { at: 1.7e12, outcome: "skipped", reason: "Too little new data", version: null },
  ];
  const versions = [version("aaa", { loss: 0.5 }), version("bbb", { loss: 0.25, [MARKUP]: 3 })];
  const json = { models: [{ name: "fec", current: "bbb", shipped: "aaa", versions, runs }] };
  await page.route("**/v1/models", (route) => route.fulfill({ json }));
  await page.reload();

  async function rows(name) {
    const table = page.getByRole("table", { name });
    await table.waitFor();
    return Promise.all((await table.locator("tbody tr").all()).map((row) => row.locator("td").allTextContents()));
  }
  assert.deepEqual(
    (await rows("Versions")).map((cells) => cells.toSpliced(1, 1)),
    [["bbbcurrent", MARKUP, "1", "0.25", "3"], ["aaashipped", MARKUP, "1", "0.5", "–"]],
  );
  assert.deepEqual(
    (await rows("Runs")).map((cells) => cells.slice(1)),
    runs.map(({ outcome, version, reason }) => [outcome, version ?? "–", reason]),
  );
  await showsNoMarkup();
}
