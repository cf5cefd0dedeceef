// Playback and the quality menu. Where the browser has MSE, hls.js plays and shares with peers. Elsewhere the browser's
// own HLS plays.

import { problemDetail } from "./api.js";
import { byId } from "./dom.js";
import { nameOf, preferOriginal, withCodecs } from "./originals.js";
import { HlsJsP2PEngine } from "./p2p-media-loader-hlsjs.js";
import { createPlayer } from "./peers.js";
import { offerTracks } from "./tracks.js";

/** @import { default as HlsPlayer, ErrorData, HlsConfig, LoadPolicy } from "hls.js" */

/**
 * @typedef {object} Playback
 * @property {string} key The video's key, which also names its swarm.
 * @property {string} url
 * @property {import("./timeline.js").Timeline} timeline
 * @property {AbortSignal} signal
 * @property {(why: string) => void} failed
 */

/**
 * @typedef {object} Extras
 * @property {number} startAt
 * @property {import("./tracks.js").ChosenTracks} tracks
 * @property {(why: string) => void} damaged It is called in place of `failed` if an original may be the cause.
 * @typedef {Playback & Extras} Attempt
 */

/** @type {typeof HlsPlayer} */
const Hls = Reflect.get(globalThis, "Hls");

/** @type {LoadPolicy} A 503 means that the work goes on, and asking again joins it. */
const PATIENT = {
  default: {
    maxTimeToFirstByteMs: 15_000,
    maxLoadTimeMs: 120_000,
    timeoutRetry: { maxNumRetry: 3, retryDelayMs: 0, maxRetryDelayMs: 0 },
    errorRetry: { maxNumRetry: 6, retryDelayMs: 500, maxRetryDelayMs: 2000 },
  },
};

/** @type {Partial<HlsConfig>} */
const CONFIG = {
  backBufferLength: 60,
  manifestLoadPolicy: PATIENT,
  playlistLoadPolicy: PATIENT,
  fragLoadPolicy: PATIENT,
  preserveManualLevelOnError: true,
};

/** A quality that nobody has watched yet takes a few seconds to start, so a switch up needs this much buffered. */
const SECONDS_TO_SWITCH_UP = 6;

const AUTO = "-1";
const menu = byId("quality", HTMLSelectElement);
const playing = byId("playing");

/**
 * The server does not decode an original, so any damage in it reaches the browser. Playback then goes on from the same
 * place in the encoded qualities, where the server has concealed the damage.
 * @type {(video: HTMLVideoElement, playback: Playback) => void}
 */
export function play(video, playback) {
  const url = withCodecs(playback.url, Hls);
  const tracks = {};
  const withOriginals = new AbortController();
  let position = 0;
  // A decoding error can reset `currentTime`.
  video.addEventListener("timeupdate", () => (position = video.currentTime || position), { signal: playback.signal });

  function fallBack() {
    if (withOriginals.signal.aborted) return;
    withOriginals.abort();
    attach(video, { ...playback, url: `${url}&original=false`, startAt: position, tracks, damaged: playback.failed });
  }

  const signal = AbortSignal.any([playback.signal, withOriginals.signal]);
  attach(video, { ...playback, url, signal, startAt: 0, tracks, damaged: fallBack });
}

/** @type {(video: HTMLVideoElement, attempt: Attempt) => void} */
function attach(video, attempt) {
  attempt.signal.addEventListener("abort", resetMenu);
  if (Hls.isSupported()) attachHls(video, attempt);
  else if (video.canPlayType("application/vnd.apple.mpegurl")) attachNative(video, attempt);
  else throw new Error("This browser cannot play HLS.");
  // If the browser refuses to play by itself, the viewer can press the play button.
  video.play().catch(() => {});
}

function resetMenu() {
  menu.replaceChildren(new Option("Auto", AUTO));
  menu.disabled = true;
  playing.textContent = "";
}
resetMenu();

/** @type {(video: HTMLVideoElement, attempt: Attempt) => void} */
function attachHls(video, { key, url, timeline, startAt, tracks, signal, failed, damaged }) {
  const hls = createPlayer({ Hls, HlsJsP2PEngine, url, swarm: key, config: { ...CONFIG, startPosition: startAt } });
  signal.addEventListener("abort", () => hls.destroy());
  preferOriginal(hls);
  switchUpOnlyWithBuffer(hls);
  offerQualities(hls, video, signal);
  offerTracks(hls, tracks, signal);

  hls.on(Hls.Events.LEVEL_LOADED, (_, { details }) => timeline.cutAt(details.fragments.map(({ start }) => start)));
  hls.on(Hls.Events.ERROR, async (_, error) => {
    if (!error.fatal) return;
    const isDamage = error.type !== Hls.ErrorTypes.NETWORK_ERROR || /original\/[^/]+$/.test(error.frag?.url ?? "");
    video.pause();
    const why = await explain(error, signal);
    if (!signal.aborted) (isDamage ? damaged : failed)(why);
  });
  video.addEventListener("error", () => damaged(whyUndecodable(video)), { signal });
  hls.attachMedia(video);
  hls.loadSource(url);
}

/**
 * hls.js goes by the link's speed alone, and knows nothing of the time that encoding takes.
 * @param {HlsPlayer} hls
 */
function switchUpOnlyWithBuffer(hls) {
  hls.on(Hls.Events.FRAG_LOADED, (_, { frag }) => {
    // A live stream never has that much buffered.
    if (frag.type !== "main" || hls.latestLevelDetails?.live) return;
    const buffered = hls.mainForwardBufferInfo?.len ?? 0;
    hls.autoLevelCapping = buffered < SECONDS_TO_SWITCH_UP ? frag.level : -1;
  });
}

/** @type {(hls: HlsPlayer, video: HTMLVideoElement, signal: AbortSignal) => void} */
function offerQualities(hls, video, signal) {
  function switchQuality() {
    // `nextLevel` replaces the buffer from about one segment ahead, which hides the time that encoding takes.
    if (video.paused) hls.currentLevel = Number(menu.value);
    else hls.nextLevel = Number(menu.value);
  }

  hls.on(Hls.Events.MANIFEST_PARSED, () => {
    if (!hls.levels.some(({ videoCodec }) => videoCodec)) return;
    menu.append(...hls.levels.map((level, index) => new Option(nameOf(level), String(index))).reverse());
    menu.disabled = false;
    menu.addEventListener("change", switchQuality, { signal });
    hls.on(Hls.Events.LEVEL_SWITCHED, (_, { level }) => (playing.textContent = `Playing ${nameOf(hls.levels[level])}`));
  });
}

/** @type {(failure: ErrorData, signal: AbortSignal) => Promise<string>} */
async function explain({ details, frag, networkDetails: request, error }, signal) {
  if (!(request instanceof XMLHttpRequest) || request.status < 400) {
    const refusal = frag && details === Hls.ErrorDetails.FRAG_LOAD_ERROR ? await refusalOf(frag.url, signal) : null;
    return refusal ?? `Playback failed: ${error.message}`;
  }
  // Segments are fetched as bytes, and so are their errors.
  const body = request.response instanceof ArrayBuffer ? new TextDecoder().decode(request.response) : request.response;
  return problemDetail(request.status, body);
}

/** @type {(video: HTMLVideoElement, attempt: Attempt) => void} */
function attachNative(video, { url, startAt, signal, failed, damaged }) {
  async function explainNative() {
    const refusal = await refusalOf(url, signal);
    if (refusal) failed(refusal);
    else if (!signal.aborted) damaged(whyUndecodable(video));
  }

  video.addEventListener("error", explainNative, { signal });
  signal.addEventListener("abort", () => {
    video.removeAttribute("src");
    video.load();
  });
  video.src = url;
  video.currentTime = startAt;
}

/**
 * The video element and the peers' loader both hide what the server said, so this asks again.
 * @type {(url: string, signal: AbortSignal) => Promise<string | null>}
 */
async function refusalOf(url, signal) {
  const response = await fetch(url, { signal }).catch(() => null);
  return response?.ok === false ? problemDetail(response.status, await response.text()) : null;
}

/** @param {HTMLVideoElement} video */
const whyUndecodable = (video) => `Playback failed: ${video.error?.message || "the browser gave no reason."}`;
