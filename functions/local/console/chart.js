// The segment chart, with a column for each segment and a row for each quality. Only the columns in view exist as
// elements, so a film costs no more than a clip. If the video does not fit, an overview below shows all of it.

import { describeCell, drawCell } from "./cells.js";
import { byId, element } from "./dom.js";
import { clock } from "./format.js";

/** @import { Cell, Row } from "./api.js" */
/** @import { Timeline } from "./timeline.js" */

const MIN_COLUMN_PX = 28;
/** This leaves room for a time such as 1:59:58. */
const MIN_TICK_PX = 60;
/** With this few columns, one segment of a film is still visible in the overview. */
const OVERVIEW_COLUMNS = 300;
/** The qualities start at slightly different times, so a seek to exactly a cut may fetch the previous segment. */
const PAST_THE_CUT_S = 0.05;

const viewport = byId("viewport");
const track = byId("track");
const tooltip = byId("tooltip");
const overview = byId("overview");

export class Chart {
  #video;
  #timeline;
  /** @type {{name: string, cells: Map<number, Cell>}[]} */
  #rows = [];
  #columnPx = MIN_COLUMN_PX;
  /** The segment at the playhead. */
  #current = 0;
  /** @type {number | null} The segment that the tooltip describes. */
  #pointed = null;

  /**
   * @param {HTMLVideoElement} video
   * @param {Timeline} timeline
   * @param {AbortSignal} signal
   */
  constructor(video, timeline, signal) {
    this.#video = video;
    this.#timeline = timeline;
    viewport.scrollLeft = 0;
    viewport.ariaValueMax = String(timeline.segments - 1);

    const options = { signal };
    video.addEventListener("timeupdate", () => this.#movePlayhead(), options);
    video.addEventListener("seeking", () => this.#movePlayhead(), options);
    viewport.addEventListener("scroll", () => this.#draw(), options);
    viewport.addEventListener("keydown", (event) => this.#step(event), options);
    viewport.addEventListener("blur", () => this.#point(null), options);
    track.addEventListener("pointermove", (event) => this.#point(this.#segmentUnder(event, track)), options);
    track.addEventListener("pointerleave", () => this.#point(null), options);
    for (const strip of [track, overview]) {
      strip.addEventListener("click", (event) => this.#seek(this.#segmentUnder(event, strip)), options);
    }
    addEventListener("resize", () => this.#draw(), options);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows.map(({ name, cells }) => ({ name, cells: new Map(cells.map((cell) => [cell.segment, cell])) }));
    byId("row-names").replaceChildren(...rows.map(({ name }) => element("span", "", name)));
    this.#draw();
    this.#movePlayhead();
    if (!overview.hidden) drawOverview(rows, this.#timeline.segments);
  }

  #draw() {
    const { segments } = this.#timeline;
    const width = viewport.clientWidth;
    this.#columnPx = Math.max(MIN_COLUMN_PX, width / segments);
    track.style.width = `${segments * this.#columnPx}px`;
    track.style.setProperty("--column", `${this.#columnPx}px`);

    const first = this.#timeline.segmentAt(viewport.scrollLeft / this.#columnPx);
    const last = this.#timeline.segmentAt((viewport.scrollLeft + width) / this.#columnPx);
    const columns = Array.from({ length: last - first + 1 }, (_, offset) => this.#column(first + offset));
    byId("columns").replaceChildren(...columns);
    track.style.setProperty("--first", String(first));

    overview.hidden = segments * MIN_COLUMN_PX <= width;
    overview.style.setProperty("--from", String(first / segments));
    overview.style.setProperty("--span", String(columns.length / segments));
    this.#point(this.#pointed);
  }

  /** @param {number} segment */
  #column(segment) {
    const every = [1, 2].find((columns) => columns * this.#columnPx >= MIN_TICK_PX) ?? 5;
    const time = segment % every === 0 ? clock(this.#timeline.startOf(segment)) : "";
    const cells = this.#rows.map((row) => drawCell(row.cells.get(segment)));
    const column = element("div", "column", element("span", "tick", time), ...cells);
    column.dataset.segment = String(segment);
    return column;
  }

  #movePlayhead() {
    const position = this.#timeline.positionOf(this.#video.currentTime);
    const segment = this.#timeline.segmentAt(position);
    // If the user has scrolled away from the playhead, the chart stays there until they seek.
    const following = this.#video.seeking || (segment !== this.#current && this.#inView(this.#current));
    if (following && !(this.#inView(segment) && this.#inView(this.#timeline.segmentAt(segment + 2)))) {
      viewport.scrollLeft = segment * this.#columnPx - viewport.clientWidth / 4;
    }
    this.#current = segment;
    track.style.setProperty("--playhead", String(position));
    viewport.ariaValueNow = String(segment);
    viewport.ariaValueText = [
      this.#heading(segment),
      ...this.#rows.map(({ name, cells }) => `${name}: ${describeCell(cells.get(segment))}`),
    ].join(". ");
  }

  /** @param {number} segment */
  #inView(segment) {
    const middle = (segment + 0.5) * this.#columnPx - viewport.scrollLeft;
    return middle > 0 && middle < viewport.clientWidth;
  }

  /** @param {number | null} segment */
  #point(segment) {
    this.#pointed = segment;
    tooltip.hidden = segment === null;
    track.querySelector(".pointed")?.classList.remove("pointed");
    if (segment === null) return;

    track.querySelector(`[data-segment="${segment}"]`)?.classList.add("pointed");
    const lines = this.#rows.flatMap(({ name, cells }) => [
      element("span", "quiet", name),
      element("span", "", describeCell(cells.get(segment))),
    ]);
    tooltip.replaceChildren(element("b", "", this.#heading(segment)), ...lines);
    const middle = viewport.offsetLeft + (segment + 0.5) * this.#columnPx - viewport.scrollLeft;
    tooltip.style.setProperty("--middle", `${middle}px`);
    tooltip.style.setProperty("--width", `${tooltip.offsetWidth}px`);
  }

  /** @param {number} segment */
  #heading(segment) {
    const start = clock(this.#timeline.startOf(segment));
    const end = clock(this.#timeline.startOf(segment + 1));
    return `Segment ${segment}, ${start} to ${end}`;
  }

  /**
   * @param {MouseEvent} event
   * @param {HTMLElement} strip An element whose width stands for the whole video.
   */
  #segmentUnder(event, strip) {
    const { left, width } = strip.getBoundingClientRect();
    return this.#timeline.segmentAt(((event.clientX - left) / width) * this.#timeline.segments);
  }

  /** @param {number} segment */
  #seek(segment) {
    this.#video.currentTime = this.#timeline.startOf(segment) + PAST_THE_CUT_S;
    this.#movePlayhead();
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    if (event.key === "Escape") this.#point(null);
    const page = Math.floor(viewport.clientWidth / this.#columnPx);
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -page, PageUp: page, Home: -Infinity, End: Infinity };
    const step = Reflect.get(steps, event.key);
    if (step === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const segment = this.#timeline.segmentAt(this.#current + step);
    this.#seek(segment);
    this.#point(segment);
  }
}

/**
 * Draws one pixel for each cell that has any activity. The style sheet stretches the canvas.
 * @param {Row[]} rows
 * @param {number} segments
 */
function drawOverview(rows, segments) {
  const canvas = byId("overview-map", HTMLCanvasElement);
  canvas.width = Math.min(segments, OVERVIEW_COLUMNS);
  canvas.height = rows.length;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.fillStyle = getComputedStyle(canvas).color;
  for (const [y, { cells }] of rows.entries()) {
    const touched = new Set(cells.map(({ segment }) => Math.floor((segment * canvas.width) / segments)));
    for (const x of touched) context.fillRect(x, y, 1, 1);
  }
}
