// Gives the viewer a name, and records what they watch for the recommender.

import { recordViewing } from "./api.js";

const USER = "braidcast.user";

/** This name is not stored until the viewer has watched something. */
const madeUp = `viewer-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;

export const currentUser = () => localStorage.getItem(USER) ?? madeUp;
/** @param {string} user */
export const keepUser = (user) => localStorage.setItem(USER, user);

/**
 * A viewing lasts from when playback begins until it ends, or the viewer moves on.
 * @type {(video: HTMLVideoElement, channel: string, signal: AbortSignal) => void}
 */
export function recordViewings(video, channel, signal) {
  /** @type {import("./api.js").Viewing | null} */
  let viewing = null;
  const now = () => Math.floor(Date.now() / 1000);
  // A lost viewing is no reason to trouble the viewer.
  const record = (/** @type {import("./api.js").Viewing} */ event) => recordViewing(event).catch(() => {});

  function begin() {
    if (viewing) return;
    viewing = { user: currentUser(), channel, start: now() };
    keepUser(viewing.user);
    record(viewing);
  }

  function end() {
    if (viewing) record({ ...viewing, stop: Math.max(now(), viewing.start) });
    viewing = null;
  }

  video.addEventListener("playing", begin, { signal });
  video.addEventListener("ended", end, { signal });
  addEventListener("pagehide", end, { signal });
  signal.addEventListener("abort", end);
}
