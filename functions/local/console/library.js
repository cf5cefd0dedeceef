// Shows the list of videos one page at a time, and polls it so that new files appear.

import { listVideos } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { currentPlace, videoLink } from "./places.js";
import { poll } from "./poll.js";

const PAGE_SIZE = 50;
const REFRESH_MS = 5000;

const list = byId("videos");
const note = byId("library-note");
const prefix = byId("prefix", HTMLInputElement);
const previous = byId("previous-page", HTMLButtonElement);
const next = byId("next-page", HTMLButtonElement);

/** @param {AbortSignal} session */
export function showLibrary(session) {
  let reading = new AbortController();

  /** @param {string[]} trail The cursors that lead from the first page to this one. */
  function turnTo(trail) {
    reading.abort();
    reading = new AbortController();
    const { signal } = reading;
    list.scrollTop = 0;
    previous.onclick = () => turnTo(trail.slice(0, -1));

    async function refresh() {
      const { keys, after } = await readPage(trail.at(-1) ?? null, signal);
      showKeys(keys);
      setText(note, keys.length > 0 ? "" : whyEmpty(trail));
      next.onclick = after === null ? null : () => turnTo([...trail, after]);
      next.disabled = after === null;
      previous.disabled = trail.length === 0;
      byId("pager").hidden = previous.disabled && next.disabled;
    }
    poll({ everyMs: REFRESH_MS, signal, refresh, failed: (why) => setText(note, why) });
  }

  session.addEventListener("abort", () => {
    reading.abort();
    list.replaceChildren();
  });
  prefix.addEventListener("input", () => turnTo([]), { signal: session });
  addEventListener("hashchange", markChosen, { signal: session });
  turnTo([]);
}

/**
 * The server's pages may be short or empty without being the last, so this gathers a full one.
 * @param {string | null} after
 * @param {AbortSignal} signal
 */
async function readPage(after, signal) {
  /** @type {string[]} */
  const keys = [];
  do {
    const page = await listVideos({ prefix: prefix.value, after, limit: PAGE_SIZE - keys.length }, signal);
    keys.push(...page.videos.map((video) => video.key));
    after = page.next;
  } while (after !== null && keys.length < PAGE_SIZE);
  return { keys, after };
}

/** @param {string[]} trail */
function whyEmpty(trail) {
  if (trail.length > 0) return "There are no more videos.";
  if (prefix.value) return `No path starts with “${prefix.value}”. Folders and capitals count.`;
  return "No videos yet. Put a file in the folder or bucket being served, and it appears here in a few seconds.";
}

/** @param {string[]} keys */
function showKeys(keys) {
  const links = list.querySelectorAll("a");
  // Rebuilding an unchanged list would drop the keyboard's focus.
  if (links.length === keys.length && keys.every((key, at) => links[at].textContent === key)) return;
  list.replaceChildren(...keys.map(entry));
  markChosen();
}

/** @param {string} key */
function entry(key) {
  const nameAt = key.lastIndexOf("/") + 1;
  const link = element("a", "", element("small", "quiet", key.slice(0, nameAt)), key.slice(nameAt));
  link.href = videoLink(key);
  return element("li", "", link);
}

function markChosen() {
  const { key } = currentPlace();
  for (const link of list.querySelectorAll("a")) link.ariaCurrent = link.textContent === key ? "page" : null;
}
