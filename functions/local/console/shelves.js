// The home page's shelves: what the recommender picks from the library and the channels on air.

import { listChannels, listVideos, recommend } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { plural } from "./format.js";
import { videoLink } from "./places.js";
import { poll } from "./poll.js";
import { streamLinks } from "./streams.js";
import { currentUser, keepUser } from "./viewer.js";

/** @import { Channel, Item } from "./api.js" */

const SHELF_SIZE = 8;
/** The recommender chooses among at most this many videos, from the start of the library. */
const OFFERED_VIDEOS = 1000;
const REFRESH_MS = 10_000;

const user = byId("user", HTMLInputElement);
const note = byId("shelves-note");

/** @param {AbortSignal} visit */
export function showShelves(visit) {
  let reading = new AbortController();

  function read() {
    reading.abort();
    reading = new AbortController();
    const { signal } = reading;
    user.value = currentUser();
    poll({ everyMs: REFRESH_MS, signal, refresh: () => refresh(signal), failed: (why) => setText(note, why) });
  }

  function rename() {
    if (user.value.trim()) keepUser(user.value.trim());
    read();
  }

  byId("home").hidden = false;
  visit.addEventListener("abort", () => {
    reading.abort();
    byId("home").hidden = true;
  });
  user.addEventListener("change", rename, { signal: visit });
  read();
}

/** @param {AbortSignal} signal */
async function refresh(signal) {
  const [{ videos }, { on_air }, links] = await Promise.all([
    listVideos({ prefix: "", after: null, limit: OFFERED_VIDEOS }, signal),
    listChannels(signal),
    streamLinks(signal),
  ]);
  const live = [...on_air, ...videos.map(({ key }) => ({ channel: key }))];
  const ask = (/** @type {boolean} */ discover) =>
    recommend({ user: currentUser(), live, discover, limit: SHELF_SIZE }, signal);
  const [yours, discover] = await Promise.all([ask(false), ask(true)]);
  fill(byId("your-channels"), yours.items, on_air, links);
  fill(byId("discover"), discover.items, on_air, links);
  setText(note, "");
}

/** @type {(shelf: HTMLElement, items: Item[], onAir: Channel[], links: Map<string, string>) => void} */
function fill(shelf, items, onAir, links) {
  const tiles = items.map((item) => tile(item, onAir.find(({ channel }) => channel === item.channel), links));
  // Rebuilding an unchanged shelf would drop the keyboard's focus.
  const shown = shelf.children;
  const isSame = tiles.length === shown.length && tiles.every((made, at) => made.isEqualNode(shown[at]));
  if (!isSame) shelf.replaceChildren(...tiles);
}

/** @type {(item: Item, onAir: Channel | undefined, links: Map<string, string>) => HTMLElement} */
function tile({ channel, reason }, onAir, links) {
  const audience = typeof onAir?.viewers === "number" ? ` · ${plural(onAir.viewers, "viewer")}` : "";
  const kind = onAir ? element("small", "on-air", `On air${audience}`) : element("small", "quiet", "Library");
  const link = element("a", "tile", kind, element("b", "", channel), element("span", "quiet", reason));
  link.href = (onAir && links.get(channel)) || videoLink(channel);
  return element("li", "", link);
}
