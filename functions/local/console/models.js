// The models page: each model's versions with their scores, and the outcome of each training run.

import { listModels } from "./api.js";
import { byId, element, setText, table } from "./dom.js";
import { moment, plural, score } from "./format.js";
import { poll } from "./poll.js";

/** @import { Model, Run } from "./api.js" */

const REFRESH_MS = 10_000;

const page = byId("models");
const note = byId("models-note");

/** @param {AbortSignal} signal */
export function showModels(signal) {
  let shown = "";
  async function refresh() {
    const { models } = await listModels(signal);
    setText(note, "");
    // Rebuilding an unchanged page would drop a selection, and scroll its tables back.
    if (shown !== JSON.stringify(models)) byId("model-cards").replaceChildren(...models.map(card));
    shown = JSON.stringify(models);
  }
  page.hidden = false;
  signal.addEventListener("abort", () => (page.hidden = true));
  poll({ everyMs: REFRESH_MS, signal, refresh, failed: (why) => setText(note, why) });
}

/** @param {Model} model */
function card(model) {
  const { name, current, shipped, versions, runs } = model;
  const serving = ["Serving ", element("code", "", current), current === shipped ? ", as shipped" : ""];
  const header = element(
    "header",
    "",
    element("div", "", element("h2", "", name), element("p", "quiet", ...serving)),
    element("p", "quiet", `${plural(versions.length, "version")} · ${plural(runs.length, "run")}`),
  );
  const made = element("section", "card model", header);
  made.ariaLabel = name;
  if (versions.length > 0) made.append(versionTable(model));
  made.append(runs.length > 0 ? runTable(runs) : element("p", "quiet", "It has not been retrained here yet."));
  return made;
}

/** @param {Model} model */
function versionTable({ current, shipped, versions }) {
  const scoreNames = [...new Set(versions.flatMap(({ scores }) => Object.keys(scores)))];
  const rows = versions.toReversed().map(({ version, created, data, seed, scores }) => [
    element(
      "span",
      "whole",
      element("code", "", version),
      version === current ? badge("current") : "",
      version === shipped ? badge("shipped") : "",
    ),
    when(created),
    data,
    String(seed),
    ...scoreNames.map((name) => (typeof scores[name] === "number" ? score(scores[name]) : "–")),
  ]);
  return table("Versions", ["Version", "Made", "Data", "Seed", ...scoreNames], rows);
}

/** @param {Run[]} runs */
function runTable(runs) {
  const rows = runs.map(({ at, outcome, version, reason }) => [
    when(at),
    badge(outcome),
    version ? element("code", "", version) : "–",
    reason,
  ]);
  return table("Runs", ["When", "Outcome", "Version", "Why"], rows);
}

/** @param {number} milliseconds */
const when = (milliseconds) => element("span", "whole", milliseconds ? moment(milliseconds) : "–");

/** @param {string} word */
function badge(word) {
  const made = element("span", "badge", word);
  made.dataset.word = word;
  return made;
}
