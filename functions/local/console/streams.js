// The console's card of live streams, with a form to create one and a row for each.

import { call } from "./api.js";
import { element, setText } from "./dom.js";
import { poll } from "./poll.js";
import { StreamRow, streamPath, viewerLink } from "./stream-row.js";

/** @import { Stream } from "./stream-row.js" */

const REFRESH_MS = 2000;

/** @param {AbortSignal} visit */
export function showStreams(visit) {
  const name = Object.assign(element("input", ""), { required: true, ariaLabel: "Stream name", placeholder: "Name" });
  const form = element("form", "", name, element("button", "", "New stream"));
  const note = Object.assign(element("p", "quiet"), { role: "status" });
  const list = element("ul", "");
  const header = element("header", "", element("div", "", element("h2", "", "Live"), note), form);
  const card = Object.assign(element("section", "card streams", header, list), { ariaLabel: "Live streams" });
  document.querySelector("main")?.prepend(card);
  visit.addEventListener("abort", () => card.remove());

  /** @type {Map<string, StreamRow>} */
  const rows = new Map();
  /** Why the operator's last action failed. It stays up until the next one. */
  let failure = "";

  async function refresh() {
    const streams = await readAll(visit);
    for (const [known, row] of rows) {
      if (streams.some((stream) => stream.name === known)) continue;
      rows.delete(known);
      row.item.remove();
    }
    for (const stream of streams) {
      const row = rows.get(stream.name) ?? new StreamRow(act);
      if (!rows.has(stream.name)) list.append(row.item);
      rows.set(stream.name, row);
      row.show(stream);
    }
    setText(note, failure || (streams.length > 0 ? "" : "Publish from FFmpeg or OBS, and share a link."));
  }

  /** @type {(method: string, path: string) => Promise<void>} */
  async function act(method, path) {
    failure = await call(path, { method, signal: visit }).then(
      () => "",
      (error) => error.message,
    );
    await refresh().catch((error) => setText(note, error.message));
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await act("POST", streamPath(name.value.trim()));
    rows.get(name.value.trim())?.open();
    if (!failure) form.reset();
  });
  poll({ everyMs: REFRESH_MS, signal: visit, refresh, failed: (why) => setText(note, why) });
}

/**
 * Returns a map from each stream's name to its link for viewers.
 * @param {AbortSignal} signal
 */
export const streamLinks = async (signal) => new Map((await readAll(signal)).map((each) => [each.name, viewerLink(each)]));

/** @param {AbortSignal} signal */
async function readAll(signal) {
  /** @type {Stream[]} */
  const streams = [];
  let after = "";
  do {
    const page = await call(`v1/live?${new URLSearchParams({ after })}`, { signal });
    streams.push(...page.streams);
    after = page.next;
  } while (after);
  return streams;
}
