// The savings page: which videos have best renditions, and what those have cost and saved.

import { getBest } from "./api.js";
import { byId, element, setText, table } from "./dom.js";
import { decimal, fileSize, money, percent } from "./format.js";
import { videoLink } from "./places.js";
import { poll } from "./poll.js";

/** @import { BestLadder, BestReport, BestVideo } from "./api.js" */

const REFRESH_MS = 3000;
const NOTHING_YET = "No video has been watched enough to pay for best renditions yet.";

const page = byId("savings");
const note = byId("savings-note");

/** @param {AbortSignal} signal */
export function showSavings(signal) {
  let shown = "";
  async function refresh() {
    const report = await getBest(signal);
    setText(note, "");
    showTotals(report);
    const headings = ["Video", "Recent views", "H.264", "AV1", "Not sent", "Saved", "Spent"];
    const { videos } = report;
    const list = videos.length > 0 ? table("Videos", headings, videos.map(row)) : element("p", "quiet", NOTHING_YET);
    // Rebuilding an unchanged table would drop a selection, and scroll it back.
    if (shown !== list.textContent) byId("best-videos").replaceChildren(list);
    shown = list.textContent ?? "";
  }
  page.hidden = false;
  signal.addEventListener("abort", () => (page.hidden = true));
  poll({ everyMs: REFRESH_MS, signal, refresh, failed: (why) => setText(note, why) });
}

/** @param {BestReport} report */
function showTotals({ saved, saved_bytes, spent, spent_this_month, budget }) {
  setText(byId("saved-bytes"), fileSize(saved_bytes));
  setText(byId("saved-money"), money(saved));
  setText(byId("spent-money"), money(spent));
  setText(byId("budget"), `${money(spent_this_month)} this month, of a budget of ${money(budget)}`);
}

/** @param {BestVideo} video */
function row({ key, recent_views, ladders, saved_bytes, saved, spent }) {
  const link = element("a", "", key);
  link.href = videoLink(key);
  const progress = ["h264", "av1"].map((name) => describe(ladders.find(({ codec }) => codec === name)));
  return [link, decimal(recent_views), ...progress, fileSize(saved_bytes), money(saved), money(spent)];
}

/** @param {BestLadder | undefined} ladder */
function describe(ladder) {
  if (!ladder) return "–";
  const { made, ordered, segments, problem } = ladder;
  const done = made === segments ? "All" : `First ${percent(made, segments)}`;
  if (problem) return `${done}, stopped: ${problem}`;
  return ordered > made ? `${done}, going on to ${percent(ordered, segments)}` : done;
}
