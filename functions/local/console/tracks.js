// The menus for a video's audio and subtitle tracks. Each is shown only if there is a choice.

import { byId, element } from "./dom.js";

/** @import { default as HlsPlayer } from "hls.js" */

/** @typedef {{audio?: number, subtitles?: number}} ChosenTracks A player that takes over starts with these. */

/** @type {(hls: HlsPlayer, chosen: ChosenTracks, signal: AbortSignal) => void} */
export function offerTracks(hls, chosen, signal) {
  const { Events } = /** @type {typeof HlsPlayer} */ (hls.constructor);
  const audio = menu("Sound", (track) => (hls.audioTrack = chosen.audio = track), signal);
  const subtitles = menu("Subtitles", (track) => (hls.subtitleTrack = track), signal);

  hls.on(Events.AUDIO_TRACKS_UPDATED, (_, { audioTracks }) => {
    fill(audio, options(audioTracks));
    if (chosen.audio !== undefined) hls.audioTrack = chosen.audio;
  });
  hls.on(Events.AUDIO_TRACK_SWITCHING, (_, { id }) => (audio.value = String(id)));
  hls.on(Events.SUBTITLE_TRACKS_UPDATED, (_, { subtitleTracks }) => {
    fill(subtitles, [new Option("No subtitles", "-1"), ...options(subtitleTracks)]);
    if (chosen.subtitles !== undefined) hls.subtitleTrack = chosen.subtitles;
  });
  // The browser's own controls can choose subtitles too.
  hls.on(Events.SUBTITLE_TRACK_SWITCH, (_, { id }) => {
    subtitles.value = String(id);
    if (!signal.aborted) chosen.subtitles = id;
  });
}

/** @type {(label: string, choose: (track: number) => void, signal: AbortSignal) => HTMLSelectElement} */
function menu(label, choose, signal) {
  const select = element("select", "track-menu");
  select.ariaLabel = label;
  select.hidden = true;
  select.style.maxWidth = "16em";
  select.addEventListener("change", () => choose(Number(select.value)));
  byId("quality").before(select);
  signal.addEventListener("abort", () => select.remove());
  return select;
}

/** @param {{name: string}[]} tracks */
const options = (tracks) => tracks.map(({ name }, at) => new Option(name, String(at)));

/** @type {(select: HTMLSelectElement, choices: HTMLOptionElement[]) => void} */
function fill(select, choices) {
  select.replaceChildren(...choices);
  select.hidden = choices.length < 2;
}
