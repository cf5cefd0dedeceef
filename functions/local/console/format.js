// Formats numbers, times and sizes for display.

/**
 * Formats a duration as 1:05 or 2:01:05.
 * @param {number} seconds
 */
export function clock(seconds) {
  const whole = Math.round(seconds);
  const hours = Math.floor(whole / 3600);
  const minutes = Math.floor(whole / 60) % 60;
  const pad = (/** @type {number} */ part) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}

/** @param {number} seconds */
export const cpuTime = (seconds) => `${decimal(seconds, seconds < 10 ? 2 : 1)} s`;

/** @type {(value: number, maximumFractionDigits?: number) => string} */
export const decimal = (value, maximumFractionDigits = 0) => value.toLocaleString("en", { maximumFractionDigits });

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${decimal(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => (whole > 0 ? `${decimal((100 * part) / whole)}%` : "–");

/** @param {number} value */
export const score = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

/**
 * Prices have no currency, so neither has this. Small amounts keep two digits.
 * @param {number} amount
 */
export function money(amount) {
  const cents = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return amount.toLocaleString("en", amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : cents);
}

/** @param {number} milliseconds A Unix time. */
export const moment = (milliseconds) =>
  new Date(milliseconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** @param {import("./api.js").Video} source */
export function facts({ duration, size_bytes, video, audio }) {
  return [
    clock(duration),
    video ? `${video.codec} ${video.width}×${video.height}, ${decimal(video.fps, 2)} fps` : "sound only",
    video?.hdr && "HDR",
    audio ? `${audio.codec}, ${plural(audio.channels, "channel")}` : "no sound",
    fileSize(size_bytes),
  ].filter(Boolean).join(" · ");
}

/** @param {number} bytes */
export function fileSize(bytes) {
  if (bytes >= 1e9) return `${decimal(bytes / 1e9, 1)} GB`;
  return bytes >= 1e6 ? `${decimal(bytes / 1e6, 1)} MB` : `${decimal(bytes / 1e3)} kB`;
}
