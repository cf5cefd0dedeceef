// Stands between peers.js and the tracker, to take the tracker away and to change its advice.
// The video should last 120 s, and have audio and one quality.

import assert from "node:assert/strict";
import { swarm } from "./harness.mjs";
import { openViewer, pauseOnceInRooms, playback, playsPast, seen } from "./site.mjs";
import { run, until } from "./steps.mjs";

/** This is further than a player fetches ahead, so after a seek this long it must ask the origin. */
const BEYOND_BUFFER_SECONDS = 30;

class Middleman {
  /** The tracker seems to be "up", "silent" or "down". */
  state = "up";
  report = {};
  advice = {};
  /** The reports that reached the tracker. */
  reports = [];
  announced = [];
  #sockets = [];
  #held = [];

  attach = async (page) => {
    await page.route("**/v1/swarms/**", (route) => this.#pass(route).catch(() => {}));
    await page.routeWebSocket(/\/v1\/swarms\//, (socket) => {
      if (this.state !== "up") return socket.close();
      const server = socket.connectToServer();
      this.#sockets.push(socket, server);
      socket.onMessage((message) => {
        this.announced.push({ ...JSON.parse(message), reportsBefore: this.reports.length });
        server.send(message);
      });
    });
  };

  async become(state) {
    this.state = state;
    for (const route of this.#held.splice(0)) await route.abort().catch(() => {});
    for (const socket of this.#sockets.splice(0)) await socket.close();
  }

  async #pass(route) {
    if (this.state === "silent") return this.#held.push(route);
    if (this.state === "down") return route.abort();
    if (route.request().method() !== "POST") return route.continue();
    const report = { ...route.request().postDataJSON(), ...this.report };
    const response = await route.fetch({ postData: report });
    if (!response.ok()) return route.fulfill({ response });
    this.reports.push(report);
    await route.fulfill({ response, json: { ...(await response.json()), next_report_s: 0.5, ...this.advice } });
  }
}

const tracker = new Middleman();
let page, other;

await run(
  playsWhileTheTrackerIsSilent,
  joinsWhenItAnswers,
  playsWhileItIsDown,
  rejoinsWhenItIsBack,
  sharesWithAnother,
  stopsUploadingWhenTold,
  closesUnwantedLinks,
  refusesLinksBeyondItsSlots,
);

async function playsWhileTheTrackerIsSilent() {
  tracker.state = "silent";
  page = await openViewer("scripted", tracker.attach);
  await playsOn();
  assert.deepEqual(tracker.announced, []);
}

async function joinsWhenItAnswers() {
  await tracker.become("up");
  await announcesVideoAndAudio();
  const [{ peer, origin_bytes }] = tracker.reports;
  assert(tracker.announced.every(({ peer_id }) => peer_id === peer), "a viewer has one id");
  assert(tracker.announced[0].reportsBefore > 0, "it announced before it reported");
  assert(origin_bytes > 0, "what it fetched outside the swarm was not reported");
  await until("it reports what it played", () => tracker.reports.some(({ qualities }) => qualities.includes(1)));
  assert((await swarm()).peers.some((known) => known.peer === peer));
}

async function playsWhileItIsDown() {
  await tracker.become("down");
  await playsOn();
}

async function rejoinsWhenItIsBack() {
  await page.locator("video").evaluate((video) => video.pause());
  tracker.announced = [];
  await tracker.become("up");
  await announcesVideoAndAudio();
}

async function sharesWithAnother() {
  other = await openViewer("scripted");
  await pauseOnceInRooms(other);
  await until("the two are linked", () => tracker.reports.at(-1).links.length > 0);
  assert.equal(tracker.reports.at(-1).links[0].mbps, null, "nothing has come to it over the link");
  // After this seek the next 10 s are urgent, and come from the origin. The first viewer can upload what follows.
  await other.locator("video").evaluate((video, time) => (video.currentTime = time), (await playback(page)).time - 20);
  await until("it uploads", async () => (await seen(page)).uploadedBytes > 0);
}

async function stopsUploadingWhenTold() {
  tracker.advice = { upload: false };
  await until("the loader is told not to upload", () =>
    page.evaluate(() => {
      const { mainStream, secondaryStream } = globalThis.seen.engine.getConfig().core;
      return mainStream.isP2PUploadDisabled && secondaryStream.isP2PUploadDisabled;
    }),
  );
}

async function closesUnwantedLinks() {
  const [{ peer }] = tracker.reports.at(-1).links;
  tracker.advice = { connect: [], keep: [peer] };
  const before = tracker.reports.length;
  await until("three more reports", () => tracker.reports.length > before + 3);
  assert.deepEqual((await seen(page)).closed, [], "it closed a link that the other end wants");

  tracker.advice = { connect: [], keep: [] };
  await until("the other end sees the link close", async () => (await seen(other)).closed.length > 0);
}

async function refusesLinksBeyondItsSlots() {
  await page.close();
  const generous = Object.assign(new Middleman(), { report: { slots: 4 }, advice: { next_report_s: 600 } });
  const full = await openViewer("without-slots", generous.attach);
  await until("it closes the link that it was given", async () => (await seen(full)).closed.length > 0);
}

async function playsOn() {
  await playsPast(page, 0);
  const goal = (await playback(page)).time + BEYOND_BUFFER_SECONDS;
  await page.locator("video").evaluate((video, time) => (video.currentTime = time), goal);
  await playsPast(page, goal + 1);
}

function announcesVideoAndAudio() {
  const rooms = () => new Set(tracker.announced.map(({ info_hash }) => info_hash));
  return until("it announces video and audio", () => rooms().size === 2);
}
