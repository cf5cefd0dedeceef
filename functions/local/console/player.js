// Playback and the quality menu: hls.js and peers where there is MSE, the browser's own HLS elsewhere.

import { problemDetail } from "./api.js";
import { byId } from "./dom.js";
import { HlsJsP2PEngine } from "./p2p-media-loader-hlsjs.js";
import { createPlayer } from "./peers.js";
import { offerTracks } from "./tracks.js";

/** @import { default as HlsPlayer, ErrorData, HlsConfig, LoadPolicy } from "hls.js" */

/**
 * @typedef {object} Playback
 * @property {string} key It names the swarm.
 * @property {string} url
 * @property {import("./api.js").Quality[]} qualities
 * @property {import("./timeline.js").Timeline} timeline
 * @property {AbortSignal} signal
 * @property {(why: string) => void} failed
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

const AUTO = "-1";
const menu = byId("quality", HTMLSelectElement);
const playing = byId("playing");

/** @type {(video: HTMLVideoElement, playback: Playback) => void} */
export function play(video, playback) {
  playback.signal.addEventListener("abort", resetMenu);
  if (Hls.isSupported()) attachHls(video, playback);
  else if (video.canPlayType("application/vnd.apple.mpegurl")) attachNative(video, playback);
  else throw new Error("This browser cannot play HLS.");
  // Where autoplay is refused, the play button is there.
  video.play().catch(() => {});
}

function resetMenu() {
  menu.replaceChildren(new Option("Auto", AUTO));
  menu.disabled = true;
  playing.textContent = "";
}
resetMenu();

/** @type {(video: HTMLVideoElement, playback: Playback) => void} */
function attachHls(video, { key, url, qualities, timeline, signal, failed }) {
  const hls = createPlayer({ Hls, HlsJsP2PEngine, url, swarm: key, config: CONFIG });
  signal.addEventListener("abort", () => hls.destroy());
  offerTracks(hls, signal);

  /** @param {number} level */
  function nameOf(level) {
    const { width, height } = hls.levels[level];
    return qualities.find((quality) => quality.width === width && quality.height === height)?.name ?? `${height}p`;
  }

  function switchQuality() {
    // `nextLevel` replaces the buffer from a segment or so ahead, which hides the encoding time.
    if (video.paused) hls.currentLevel = Number(menu.value);
    else hls.nextLevel = Number(menu.value);
  }

  if (qualities.length > 0) {
    hls.on(Hls.Events.MANIFEST_PARSED, () => {
      menu.append(...hls.levels.map((_, level) => new Option(nameOf(level), String(level))).reverse());
      menu.disabled = false;
    });
    hls.on(Hls.Events.LEVEL_SWITCHED, (_, { level }) => (playing.textContent = `Playing ${nameOf(level)}`));
    menu.addEventListener("change", switchQuality, { signal });
  }
  hls.on(Hls.Events.LEVEL_LOADED, (_, { details }) => timeline.cutAt(details.fragments.map(({ start }) => start)));
  hls.on(Hls.Events.ERROR, async (_, error) => {
    if (!error.fatal) return;
    video.pause();
    failed(await explain(error, signal));
  });
  video.addEventListener("error", () => failed(whyUndecodable(video)), { signal });
  hls.attachMedia(video);
  hls.loadSource(new URL(url, document.baseURI).href);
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

/** @type {(video: HTMLVideoElement, playback: Playback) => void} */
function attachNative(video, { url, signal, failed }) {
  const explainNative = async () => failed((await refusalOf(url, signal)) ?? whyUndecodable(video));
  video.addEventListener("error", explainNative, { signal });
  signal.addEventListener("abort", () => {
    video.removeAttribute("src");
    video.load();
  });
  video.src = url;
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
