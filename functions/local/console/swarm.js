// A video's swarm: its figures, its map, and its viewers' labels over time.

import { getSwarm } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { decimal, fileSize, percent } from "./format.js";
import { swarmLink } from "./places.js";
import { poll } from "./poll.js";
import { SwarmMap } from "./swarm-map.js";

/** @import { Peer, Round, Swarm } from "./api.js" */

const REFRESH_MS = 5000;
/** The tracker remembers this many reports from each peer. */
const ROUNDS = 40;
/** The tracker gives at most 2,000 peers, and begins to leave some out a little before that. */
const SAMPLED_FROM = 1500;
/** These are in the tracker's order. Each is also a colour in swarm.css. */
const LABELS = ["bad", "poor", "fair", "good", "excellent"];

const panel = byId("swarm");
const note = byId("swarm-note");

/** @type {(key: string, signal: AbortSignal) => void} */
export function showSwarm(key, signal) {
  const map = new SwarmMap(signal);
  const name = byId("swarm-name", HTMLAnchorElement);
  name.textContent = key;
  name.href = swarmLink(key);

  /** @param {Swarm} swarm */
  function show(swarm) {
    const sampled = swarm.peers.length >= SAMPLED_FROM ? "Of so large a swarm, this may be a sample." : "";
    setText(note, swarm.peers.length > 0 ? sampled : "Nobody is in this swarm.");
    byId("swarm-body").hidden = swarm.peers.length === 0;
    showFigures(swarm);
    showLegend(swarm.peers);
    showRounds(swarm.rounds.slice(-ROUNDS));
    map.show(swarm.peers);
  }

  panel.hidden = false;
  byId("swarm-body").hidden = true;
  setText(note, "");
  signal.addEventListener("abort", () => (panel.hidden = true));
  const refresh = () => getSwarm(key, signal).then(show);
  poll({ everyMs: REFRESH_MS, signal, refresh, failed: (why) => setText(note, why) });
}

/** @param {Swarm} swarm */
function showFigures({ peers, peer_bytes, origin_bytes }) {
  const labelled = peers.filter(({ label }) => label !== null);
  const satisfied = labelled.filter(({ label }) => label === "good" || label === "excellent");
  setText(byId("peer-count"), decimal(peers.length));
  setText(byId("content-share"), percent(satisfied.length, labelled.length));
  setText(byId("peer-share"), percent(peer_bytes, peer_bytes + origin_bytes));
  setText(byId("byte-counts"), `${fileSize(peer_bytes)} from peers, ${fileSize(origin_bytes)} from the origin`);
  byId("byte-bar").style.setProperty("--share", String(peer_bytes / (peer_bytes + origin_bytes) || 0));
}

/** @param {Peer[]} peers */
function showLegend(peers) {
  const alike = Map.groupBy(peers, ({ label }) => label ?? "new");
  const entry = (/** @type {string} */ label) =>
    element("li", "", swatch(label), label, element("b", "", decimal(alike.get(label)?.length ?? 0)));
  byId("label-legend").replaceChildren(...[...LABELS.toReversed(), "new"].map(entry));
}

/** @param {Round[]} rounds */
function showRounds(rounds) {
  const total = (/** @type {Round} */ { labels }) => labels.reduce((sum, count) => sum + count);
  const most = Math.max(1, ...rounds.map(total));
  const bars = rounds.map(({ round, labels }) => {
    const parts = labels.map((count, at) => {
      const part = swatch(LABELS[at]);
      part.style.height = `${(100 * count) / most}%`;
      return part;
    });
    const bar = element("li", "", ...parts);
    bar.title = `Report ${round}: ${labels.map((count, at) => `${decimal(count)} ${LABELS[at]}`).join(", ")}`;
    return bar;
  });
  byId("rounds").replaceChildren(...bars);
  const span = rounds.length > 1 ? `Reports ${rounds[0].round} to ${rounds.at(-1)?.round}` : "A bar for each report";
  setText(byId("rounds-span"), span);
}

/** @param {string} label */
function swatch(label) {
  const made = element("i", "");
  made.style.background = `var(--${label})`;
  return made;
}
