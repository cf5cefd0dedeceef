// Helps hls.js to play a video's original: its own packets, in whatever codec, beside the encoded qualities.
// It imports nothing, so that any site can use it as it is: see docs/browsers.md.

/** @import { default as HlsPlayer, Level } from "hls.js" */

/** For each name that the `codecs` parameter knows, a typical type to ask the browser about. */
const TYPES = {
  h264: 'video/mp4; codecs="avc1.640028"',
  hevc: 'video/mp4; codecs="hvc1.1.6.L120.B0"',
  vp9: 'video/mp4; codecs="vp09.00.40.08"',
  av1: 'video/mp4; codecs="av01.0.08M.08"',
  aac: 'audio/mp4; codecs="mp4a.40.2"',
  ac3: 'audio/mp4; codecs="ac-3"',
  eac3: 'audio/mp4; codecs="ec-3"',
  opus: 'audio/mp4; codecs="opus"',
  flac: 'audio/mp4; codecs="flac"',
};

/**
 * Adds what this browser can decode and show to the URL of a master playlist.
 * @type {(url: string, Hls: typeof HlsPlayer) => string}
 */
export function withCodecs(url, Hls) {
  const source = Hls.getMediaSource();
  const decodes = (/** @type {string} */ type) =>
    source ? source.isTypeSupported(type) : document.createElement("video").canPlayType(type) !== "";
  const names = Object.entries(TYPES).filter(([, type]) => decodes(type)).map(([name]) => name);
  if (matchMedia("(dynamic-range: high)").matches) names.push("hdr");
  const master = new URL(url, document.baseURI);
  master.searchParams.set("codecs", names.join(","));
  return master.href;
}

/**
 * Returns the name of a level's rendition, such as `720p` or `original`.
 * @param {{uri: string}} level
 */
export const nameOf = ({ uri }) => new URL(uri).pathname.split("/").at(-2) ?? "";

/**
 * Makes a player start on the original, leave it when the link is too slow, and come back when the link recovers.
 * @param {HlsPlayer} hls
 */
export function preferOriginal(hls) {
  const { Events } = /** @type {typeof HlsPlayer} */ (hls.constructor);
  hls.on(Events.MANIFEST_PARSED, () => {
    keepOneAudioGroup(hls);
    keepOneLadder(hls);
    const { levels } = hls;
    const original = levels.findIndex((level) => nameOf(level) === "original");
    if (original === -1) return;
    // hls.js ranks by height, which would put a portrait video that is stored on its side too low.
    levels.push(...levels.splice(original, 1));
    levels.forEach(hideCodec);
    hls.startLevel = levels.length - 1;
  });
}

/**
 * Hides a level's codec and video range. hls.js will not switch between levels that differ in them, but browsers can.
 * @param {Level} level
 */
function hideCodec(level) {
  Object.defineProperties(level, { codecSet: { value: "any" }, videoRange: { value: "SDR" } });
}

/**
 * Keeps either the stereo levels or the surround ones. A video with surround audio lists each quality with both.
 * @param {HlsPlayer} hls
 */
function keepOneAudioGroup(hls) {
  const isSurround = (/** @type {Level} */ level) => level.hasAudioGroup("surround");
  const wantsSurround = hls.levels.some(isSurround) && speakerCount() > 2;
  removeLevels(hls, (level) => isSurround(level) !== wantsSurround);
}

/**
 * Keeps only the AV1 qualities where there are any, because they show the same as the H.264 ones in fewer bytes.
 * @param {HlsPlayer} hls
 */
function keepOneLadder(hls) {
  const isAv1 = (/** @type {Level} */ level) => nameOf(level).endsWith("-av1");
  if (hls.levels.some(isAv1)) removeLevels(hls, (level) => !isAv1(level) && nameOf(level) !== "original");
}

/** @type {(hls: HlsPlayer, isUnwanted: (level: Level) => boolean) => void} */
function removeLevels(hls, isUnwanted) {
  for (let index = hls.levels.length - 1; index >= 0; index--) {
    if (isUnwanted(hls.levels[index])) hls.removeLevel(index);
  }
}

function speakerCount() {
  const context = new AudioContext();
  const count = context.destination.maxChannelCount;
  context.close();
  return count;
}
