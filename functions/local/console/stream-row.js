// One live stream in the console: its state, how to publish to it, and its link for viewers.

import { element, setText } from "./dom.js";
import { clock } from "./format.js";
import { swarmLink } from "./places.js";

/**
 * @typedef {object} Stream
 * @property {string} name
 * @property {string} key
 * @property {"waiting" | "live" | "ended"} state
 * @property {number} duration
 * @property {string} ingest_url
 * @property {string} playback_url
 * @property {string | null} token
 * @property {string} command
 * @property {string} bridge_command
 * @property {string[]} watched
 * @property {string | null} trouble
 * @property {{file: string, reason: string}[]} left_out
 * @property {{at: number, file: string, status: number, detail: string}[]} refusals
 * @property {{id: number, duration: number}[]} recordings
 * @typedef {(method: string, path: string) => Promise<void>} Act
 */

const STATES = { waiting: "Waiting", live: "Live", ended: "Recorded" };
/** A token is reused for this long, which is well within its lifetime of twelve hours. */
const KEEP_TOKEN_MS = 3_600_000;

/** @type {Map<string, {token: string | null, until: number}>} */
const tokens = new Map();

/**
 * Reuses a stream's token. Every response has a new one, and a link that kept changing could not stay selected.
 * @param {Stream} stream
 */
function stableToken({ name, token }) {
  if (Date.now() > (tokens.get(name)?.until ?? 0)) tokens.set(name, { token, until: Date.now() + KEEP_TOKEN_MS });
  return tokens.get(name)?.token;
}

/** @param {string} name */
export const streamPath = (name) => `v1/live/${encodeURIComponent(name)}`;

export class StreamRow {
  #badge = element("span", "badge");
  #name = element("strong", "");
  #facts = element("span", "quiet");
  #refusals = element("p", "error refusals");
  #fields = element("div", "fields");
  #details = element("details", "", element("summary", "", this.#badge, this.#name, this.#facts), this.#fields);
  item = element("li", "", this.#details, this.#refusals);
  #builtFrom = "";
  #act;

  /** @param {Act} act */
  constructor(act) {
    this.#act = act;
  }

  open() {
    this.#details.open = true;
  }

  /** @param {Stream} stream */
  show(stream) {
    const { name, state, duration, watched } = stream;
    this.#badge.dataset.state = state;
    setText(this.#badge, STATES[state]);
    setText(this.#name, name);
    const encoding = watched.length > 0 ? `encoding ${watched.join(", ")}` : "nobody is watching, so nothing is encoded";
    setText(this.#facts, { waiting: "", live: `${clock(duration)} · ${encoding}`, ended: clock(duration) }[state]);
    setText(this.#refusals, faults(stream).join("\n"));

    const from = JSON.stringify([stream.ingest_url, finishedRecordings(stream), stableToken(stream)]);
    if (from !== this.#builtFrom) this.#fields.replaceChildren(...fields(stream, this.#act));
    this.#builtFrom = from;
  }
}

/** @param {Stream} stream */
function faults({ trouble, refusals, left_out: leftOut }) {
  const lines = refusals.map(({ at, file, detail }) => `${moment(at * 1000)}: ${file} was refused: ${detail}`);
  if (trouble) lines.unshift(`Now: ${trouble}`);
  if (leftOut.length > 0) {
    const others = leftOut.length > 1 ? ", among others," : "";
    lines.push(`${leftOut[0].file}${others} is kept but not played: ${leftOut[0].reason}`);
  }
  return lines;
}

/** @param {number} milliseconds */
const moment = (milliseconds) => new Date(milliseconds).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** @param {Stream} stream */
const finishedRecordings = ({ state, recordings }) => (state === "live" ? recordings.slice(0, -1) : recordings);

/** @type {(stream: Stream, act: Act) => HTMLElement[]} */
function fields(stream, act) {
  const path = streamPath(stream.name);
  /** @type {(label: string, question: string, method: string, path: string) => HTMLElement} */
  const confirmButton = (label, question, method, path) =>
    button(label, () => {
      if (confirm(question)) act(method, path);
    });
  const recordings = finishedRecordings(stream).map(({ id, duration }) => {
    const remove = confirmButton("Delete", "Delete this recording for good?", "DELETE", `${path}/recordings/${id}`);
    return element("p", "", link(`${moment(id)}, ${clock(duration)}`, viewerLink(stream, id)), remove);
  });
  return [
    ...copyable("Viewer's link", viewerLink(stream)),
    ...copyable("Publish a file", stream.command),
    ...copyable("Bridge from RTMP", stream.bridge_command),
    ...copyable("Ingest URL", stream.ingest_url),
    ...copyable("Playlist", stream.playback_url),
    ...(recordings.length > 0 ? [element("span", "quiet", "Recordings"), element("div", "wide", ...recordings)] : []),
    element(
      "p",
      "actions",
      link("Watch", viewerLink(stream)),
      Object.assign(link("Swarm", swarmLink(stream.key)), { target: "" }),
      confirmButton("New key", "The present key will stop working at once. Go on?", "POST", `${path}?new_key=true`),
      confirmButton("Delete stream", `Delete “${stream.name}” and all its recordings for good?`, "DELETE", path),
    ),
  ];
}

/**
 * The token goes after the `#`, so that it reaches no server's log.
 * @param {Stream} stream
 * @param {number} [recording]
 */
export function viewerLink(stream, recording) {
  const parameters = new URLSearchParams({ stream: stream.name });
  const token = stableToken(stream);
  if (recording) parameters.set("recording", String(recording));
  if (token) parameters.set("token", token);
  return new URL(`watch#${parameters}`, document.baseURI).href;
}

/** @type {(label: string, text: string) => HTMLElement[]} */
function copyable(label, text) {
  const field = Object.assign(element("input", ""), { value: text, readOnly: true, ariaLabel: label });
  const copy = button("Copy", () => {
    field.select();
    // Only a secure page has a clipboard. Elsewhere the text is left selected.
    navigator.clipboard?.writeText(text).catch(() => {});
  });
  return [element("span", "quiet", label), field, copy];
}

/** @type {(text: string, href: string) => HTMLElement} */
const link = (text, href) => Object.assign(element("a", "", text), { href, target: "_blank" });

/** @type {(label: string, onclick: () => unknown) => HTMLElement} */
const button = (label, onclick) => Object.assign(element("button", "", label), { onclick });
