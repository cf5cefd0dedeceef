// Draws and describes one cell of the segment chart, and fills in the chart's legend.

import { byId, element } from "./dom.js";
import { cpuTime, decimal } from "./format.js";

/** @import { Cell, Row } from "./api.js" */

/** Each key is also a class in console.css, which gives it both a symbol and a colour. */
const KINDS = {
  alone: { label: "Encoded alone", meaning: "It had a decode to itself" },
  merged: { label: "Merged", meaning: "It shared a decode with other outputs" },
  best: { label: "Best", meaning: "Encoded slowly in the background, for the fewest bytes" },
  copied: { label: "Copied", meaning: "Taken from the source without encoding" },
  audio: { label: "Audio", meaning: "Sound, which all qualities share" },
  earlier: { label: "Made earlier", meaning: "Made before this server started" },
  unfinished: { label: "Not finished", meaning: "Asked for, and not made yet" },
};

/** These appear in a cell's corner, and stand for requests that caused no work. */
const MARKS = {
  joined: { label: "Joined", meaning: "Requests that joined work under way" },
  cached: { label: "From cache", meaning: "Requests answered from the cache" },
};

/** @param {Cell} cell */
const kindOf = (cell) => cell.made ?? (cell.cached > 0 ? "earlier" : "unfinished");

/** @param {Cell | undefined} cell */
export function drawCell(cell) {
  if (!cell) return element("span", "cell");
  const drawn = element("span", `cell ${kindOf(cell)}`);
  if (cell.joined > 0) drawn.append(element("span", "mark joined"));
  if (cell.cached > 0) drawn.append(element("span", "mark cached"));
  return drawn;
}

/** @param {Cell | undefined} cell */
export function describeCell(cell) {
  if (!cell) return "Not asked for";
  const requests = [
    cell.started > 0 && `${cell.started} started`,
    cell.joined > 0 && `${cell.joined} joined`,
    cell.cached > 0 && `${cell.cached} from cache`,
  ].filter(Boolean).join(", ");
  return [
    KINDS[kindOf(cell)].label,
    cell.made && `${cpuTime(cell.cpu_seconds)} CPU`,
    requests ? `requests: ${requests}` : "ahead of any request",
  ].filter(Boolean).join(" · ");
}

const legend = Object.entries({ ...KINDS, ...MARKS }).map(([name, { label, meaning }]) => {
  const sample = element("span", `${name in KINDS ? "cell" : "mark"} ${name}`);
  const total = element("b", "");
  const item = element("li", "", sample, label, total);
  item.title = meaning;
  byId("legend").append(item);
  return { name, item, total };
});

/** @param {Row[]} rows */
export function showLegend(rows) {
  /** @type {Record<string, number>} */
  const totals = Object.fromEntries(legend.map(({ name }) => [name, 0]));
  for (const cell of rows.flatMap((row) => row.cells)) {
    totals[kindOf(cell)] += 1;
    totals.joined += cell.joined;
    totals.cached += cell.cached;
  }
  for (const { name, item, total } of legend) {
    total.textContent = decimal(totals[name]);
    item.classList.toggle("quiet", totals[name] === 0);
  }
}
