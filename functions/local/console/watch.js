// Shows one video. It waits for the index, plays the video, and keeps the segment chart and the swarm up to date.

import { getActivity, getInfo, getPlaybackUrl, purge } from "./api.js";
import { showLegend } from "./cells.js";
import { byId, setText } from "./dom.js";
import { cpuTime, facts, plural } from "./format.js";
import { Chart } from "./chart.js";
import { play } from "./player.js";
import { poll, sleep } from "./poll.js";
import { showSwarm } from "./swarm.js";
import { Timeline } from "./timeline.js";
import { recordViewings } from "./viewer.js";

/** @import { Video } from "./api.js" */

const REFRESH_MS = 1000;
const INDEXING_RETRY_MS = 500;
/** How long the answer to "Clear cache" stays up. */
const ANSWER_MS = 4000;

const video = byId("video", HTMLVideoElement);
const note = byId("segments-note");

/**
 * @param {string} key
 * @param {AbortSignal} signal Aborts when the viewer moves on.
 */
export async function watch(key, signal) {
  byId("title").textContent = key;
  byId("facts").textContent = "";
  byId("watch").hidden = false;
  signal.addEventListener("abort", () => (byId("watch").hidden = byId("segments").hidden = true));
  const failed = (/** @type {string} */ why) => signal.aborted || showNotice(why, { retry: true });

  try {
    showNotice("Opening…");
    const source = await indexed(key, signal);
    const url = await getPlaybackUrl(key, signal);
    showNotice("");
    byId("facts").textContent = facts(source);
    byId("screen").classList.toggle("sound-only", !source.video);

    const timeline = new Timeline(source);
    byId("segments").hidden = false;
    const chart = new Chart(video, timeline, signal);
    followActivity(key, source, chart, signal);
    showSwarm(key, signal);
    recordViewings(video, key, signal);
    play(video, { key, url, timeline, signal, failed });
  } catch (error) {
    failed(/** @type {Error} */ (error).message);
  }
}

/** @type {(key: string, signal: AbortSignal) => Promise<Video>} */
async function indexed(key, signal) {
  for (;;) {
    const info = await getInfo(key, signal);
    if (info.state === "ready") return info;
    if (info.state === "unplayable") throw new Error(`This file cannot be played: ${info.reason}`);
    showNotice("Indexing this file. That happens only once.");
    await sleep(INDEXING_RETRY_MS);
  }
}

/** @param {string} text Shown in place of the player; "" brings the player back. */
function showNotice(text, { retry = false } = {}) {
  byId("notice").hidden = text === "";
  video.hidden = text !== "";
  byId("retry").hidden = !retry;
  setText(byId("notice-text"), text);
}

/** @type {(key: string, source: Video, chart: Chart, signal: AbortSignal) => void} */
function followActivity(key, source, chart, signal) {
  const hint = `${plural(source.segments, "segment")}. Point at one for details, click to go there.`;
  let answer = "";

  /** @param {Awaited<ReturnType<typeof getActivity>>} activity */
  function show({ cpu_seconds, rows }) {
    setText(note, answer || hint);
    setText(byId("cpu"), cpuTime(cpu_seconds));
    chart.show(rows);
    showLegend(rows);
  }

  async function clearCache() {
    answer = await purge(key, signal).then(
      ({ removed }) => `Removed ${plural(removed, "file")} from the cache.`,
      (error) => error.message,
    );
    if (!signal.aborted) setText(note, answer);
    await sleep(ANSWER_MS);
    answer = "";
  }

  show({ cpu_seconds: 0, rows: source.qualities.map(({ name }) => ({ name, cells: [] })) });
  const refresh = () => getActivity(key, signal).then(show);
  poll({ everyMs: REFRESH_MS, signal, refresh, failed: (why) => setText(note, why) });
  byId("purge").addEventListener("click", clearCache, { signal });
}
