// Calls the server's routes. Every URL is relative, so the console also works under a sub-path.

/**
 * @typedef {{name: string, width: number, height: number}} Quality
 * @typedef {object} Video
 * @property {"ready"} state
 * @property {number} size_bytes
 * @property {number} duration
 * @property {number} segments
 * @property {{codec: string, width: number, height: number, fps: number, hdr: boolean} | null} video
 * @property {{codec: string, channels: number, sample_rate: number} | null} audio
 * @property {Quality[]} qualities
 * @typedef {Video | {state: "indexing"} | {state: "unplayable", reason: string}} Info
 */

/**
 * @typedef {object} Cell What happened to one segment of one quality since the server started.
 * @property {number} segment
 * @property {"alone" | "merged" | "best" | "copied" | "audio" | null} made
 * @property {number} cpu_seconds
 * @property {number} started
 * @property {number} joined
 * @property {number} cached
 * @typedef {{name: string, cells: Cell[]}} Row
 */

/**
 * @typedef {{peer: string, label: string | null, links: {peer: string, mbps: number | null}[]}} Peer
 * @typedef {{round: number, labels: number[]}} Round How many viewers had each label, from bad to excellent.
 * @typedef {{peers: Peer[], rounds: Round[], peer_bytes: number, origin_bytes: number}} Swarm
 */

/**
 * @typedef {{channel: string, viewers?: number | null}} Channel
 * @typedef {{channel: string, reason: string}} Item
 * @typedef {{user: string, channel: string, start: number, stop?: number}} Viewing Times are Unix seconds.
 */

/**
 * @typedef {{version: string, created: number, data: string, seed: number, scores: Record<string, number>}} Version
 * @typedef {{at: number, outcome: string, reason: string, version: string | null}} Run
 * @typedef {{name: string, current: string, shipped: string, versions: Version[], runs: Run[]}} Model
 */

/**
 * @typedef {{codec: string, made: number, ordered: number, segments: number, problem: string | null}} BestLadder
 * @typedef {{spent: number, saved: number, saved_bytes: number}} Balance
 * @typedef {Balance & {key: string, recent_views: number, ladders: BestLadder[]}} BestVideo
 * @typedef {Balance & {budget: number, spent_this_month: number, videos: BestVideo[]}} BestReport
 */

const API_KEY = "braidcast.api-key";

/** Fires "refused" when the server answers 401: the API key is missing or wrong. */
export const access = new EventTarget();

export const hasApiKey = () => sessionStorage.getItem(API_KEY) !== null;
export const forgetApiKey = () => sessionStorage.removeItem(API_KEY);
/** @param {string} apiKey */
export const keepApiKey = (apiKey) => sessionStorage.setItem(API_KEY, apiKey);

/** @param {string} key */
export const encodeKey = (key) => key.split("/").map(encodeURIComponent).join("/");

/**
 * @param {{prefix: string, after: string | null, limit: number}} page
 * @param {AbortSignal} [signal]
 * @returns {Promise<{videos: {key: string}[], next: string | null}>}
 */
export function listVideos({ prefix, after, limit }, signal) {
  const query = new URLSearchParams({ limit: String(limit) });
  if (prefix) query.set("prefix", prefix);
  if (after !== null) query.set("after", after);
  return call(`v1/videos?${query}`, { signal });
}

/** @type {(key: string, signal: AbortSignal) => Promise<Info>} */
export const getInfo = (key, signal) => call(`v1/videos/${encodeKey(key)}/info`, { signal });

/** @type {(key: string, signal: AbortSignal) => Promise<{cpu_seconds: number, rows: Row[]}>} */
export const getActivity = (key, signal) => call(`v1/activity?video=${encodeURIComponent(key)}`, { signal });

/** @type {(key: string, signal: AbortSignal) => Promise<{removed: number}>} */
export const purge = (key, signal) => call(`v1/videos/${encodeKey(key)}/purge`, { method: "POST", signal });

/** @type {(key: string, signal: AbortSignal) => Promise<string>} */
export async function getPlaybackUrl(key, signal) {
  const { url } = await post("v1/tokens", { video: key }, { signal });
  return url;
}

/** @type {(key: string, signal: AbortSignal) => Promise<Swarm>} */
export const getSwarm = (key, signal) => call(`v1/swarm?name=${encodeURIComponent(key)}`, { signal });

/** @type {(signal: AbortSignal) => Promise<{on_air: Channel[]}>} */
export const listChannels = (signal) => call("v1/channels", { signal });

/**
 * @param {{user: string, live: Channel[], discover: boolean, limit: number}} question
 * @param {AbortSignal} signal
 * @returns {Promise<{items: Item[]}>}
 */
export const recommend = (question, signal) => post("v1/recommend", question, { signal });

/**
 * Records a viewing, even if the tab is closing.
 * @param {Viewing} viewing
 */
export const recordViewing = (viewing) => post("v1/watches", { events: [viewing] }, { keepalive: true });

/** @type {(signal: AbortSignal) => Promise<{models: Model[]}>} */
export const listModels = (signal) => call("v1/models", { signal });

/** @type {(signal: AbortSignal) => Promise<BestReport>} */
export const getBest = (signal) => call("v1/best", { signal });

/**
 * Returns the `detail` of a problem document. Falls back on the status, because a proxy's error page has none.
 * @param {number} status
 * @param {string} body
 * @returns {string}
 */
export function problemDetail(status, body) {
  const fallback = `The server answered ${status}.`;
  try {
    return JSON.parse(body).detail ?? fallback;
  } catch {
    return fallback;
  }
}

/** @type {(path: string, body: object, options: RequestInit) => Promise<any>} */
function post(path, body, options) {
  const headers = { "Content-Type": "application/json" };
  return call(path, { ...options, method: "POST", headers, body: JSON.stringify(body) });
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function call(path, options) {
  const headers = new Headers(options.headers);
  const apiKey = sessionStorage.getItem(API_KEY);
  // A header holds bytes, and `Headers` throws on text beyond Latin-1.
  if (apiKey) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(apiKey))}`);

  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((cause) => {
    throw new Error("The server cannot be reached.", { cause });
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  if (response.status === 401) access.dispatchEvent(new Event("refused"));
  throw new Error(problemDetail(response.status, await response.text()));
}
