// The page behind a viewer's link. It waits for the stream to begin, plays it, and follows it if it begins again.

import { problemDetail } from "./api.js";
import { byId, setText } from "./dom.js";
import { HlsJsP2PEngine } from "./p2p-media-loader-hlsjs.js";
import { LIVE_BEHIND, createPlayer } from "./peers.js";
import { sleep } from "./poll.js";

/** @import { default as HlsPlayer } from "hls.js" */
/** @typedef {{state: "waiting" | "live" | "ended", duration: number, target_duration: number | null}} Info */

/** @type {typeof HlsPlayer} */
const Hls = Reflect.get(globalThis, "Hls");

const WAITING_POLL_MS = 1000;
const PLAYING_POLL_MS = 4000;
const BACK_BUFFER_SECONDS = 60;

const query = new URLSearchParams(location.hash.slice(1));
const name = query.get("stream") ?? "";
query.delete("stream");
/** @param {string} file */
const address = (file) => new URL(`v1/live/${encodeURIComponent(name)}/${file}?${query}`, document.baseURI).href;

const video = byId("video", HTMLVideoElement);
const badge = byId("state");
const unmute = byId("unmute");

/** @type {{asLive: boolean, stop: () => void} | null} */
let playing = null;

/** @param {string} text The notice to show in place of the player. "" brings the player back. */
function showNotice(text) {
  byId("notice").hidden = text === "";
  video.hidden = text !== "";
  setText(byId("notice-text"), text);
}

/** @param {Info} info */
function follow({ state, duration, target_duration }) {
  badge.hidden = state === "waiting";
  badge.dataset.state = state;
  setText(badge, state === "live" ? "Live" : "Recording");
  // An ended playlist never resumes, so the player must restart if the encoder comes back.
  if (state === "ended" && playing) playing.asLive = false;
  if (state === "live" && playing && (!playing.asLive || video.ended)) stop();
  if (playing) return;
  if (state === "waiting") showNotice("The stream has not begun. It will start here by itself.");
  else if (state === "live" && Math.round(duration) < LIVE_BEHIND * (target_duration ?? 0)) showNotice("Starting…");
  else start(state === "live");
}

/** @param {boolean} asLive */
function start(asLive) {
  if (Hls.isSupported()) {
    const url = address("master.m3u8");
    const hls = createPlayer({ Hls, HlsJsP2PEngine, url, config: { backBufferLength: BACK_BUFFER_SECONDS } });
    hls.on(Hls.Events.ERROR, (_, { fatal }) => {
      if (fatal) startOver();
    });
    hls.attachMedia(video);
    hls.loadSource(url);
    playing = { asLive, stop: () => hls.destroy() };
  } else {
    video.src = address("master.m3u8");
    playing = { asLive, stop: () => video.removeAttribute("src") };
  }
  showNotice("");
  // Until the user clicks, browsers allow only muted playback.
  video.play().catch((refusal) => {
    if (refusal.name !== "NotAllowedError") return;
    video.muted = true;
    unmute.hidden = false;
    video.play().catch(() => {});
  });
}

function stop() {
  playing?.stop();
  playing = null;
}

function startOver() {
  stop();
  showNotice("The stream was interrupted. Trying again…");
}

video.addEventListener("error", startOver);
video.addEventListener("volumechange", () => {
  if (!video.muted) unmute.hidden = true;
});
unmute.addEventListener("click", () => (video.muted = false));
addEventListener("hashchange", () => location.reload());
byId("title").textContent = document.title = name;
if (!name) showNotice("This link names no stream.");

while (name) {
  try {
    const response = await fetch(address("info"), { cache: "no-store" });
    if (response.ok) follow(await response.json());
    else if (!playing) showNotice(problemDetail(response.status, await response.text()));
  } catch {
    if (!playing) showNotice("The server cannot be reached. Trying again…");
  }
  await sleep(playing ? PLAYING_POLL_MS : WAITING_POLL_MS);
}
