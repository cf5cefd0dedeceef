// The swarm's peers and links, on a canvas: as elements, thousands of them would be slow.

import { byId, setText } from "./dom.js";
import { decimal, plural } from "./format.js";
import { FAST_MBPS, layOut } from "./groups.js";

/** @import { Peer } from "./api.js" */
/** @import { Point } from "./groups.js" */

const POINTER_REACH_PX = 14;
const HINT =
  "A disc holds peers with fast links among them; a dashed one, those with none. Point at a peer for its links.";

/** Each is also a colour in swarm.css. They are drawn in this order. */
const SPEEDS = { idle: { width: 1, dash: [3, 4] }, slow: { width: 1, dash: [] }, fast: { width: 2, dash: [] } };
/** @param {number | null} mbps */
const speedOf = (mbps) => (mbps === null ? "idle" : mbps < FAST_MBPS ? "slow" : "fast");

const canvas = byId("swarm-map", HTMLCanvasElement);
const caption = byId("swarm-caption");
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @param {string} name A canvas cannot read `light-dark()`, but it can be asked for a colour of its own. */
function colour(name) {
  canvas.style.color = `var(--${name})`;
  return getComputedStyle(canvas).color;
}

export class SwarmMap {
  /** @type {Peer[]} */
  #peers = [];
  #layout = layOut([], canvas);
  /** @type {string | undefined} */
  #pointed;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const resizing = new ResizeObserver(() => this.show(this.#peers));
    resizing.observe(canvas);
    signal.addEventListener("abort", () => resizing.disconnect());
    const follow = (/** @type {PointerEvent} */ { offsetX: x, offsetY: y }) => this.#point(this.#near({ x, y }));
    canvas.addEventListener("pointermove", follow, { signal });
    canvas.addEventListener("pointerleave", () => this.#point(undefined), { signal });
  }

  /** @param {Peer[]} peers */
  show(peers) {
    this.#peers = peers;
    this.#layout = layOut(peers, canvas.getBoundingClientRect());
    const groups = this.#layout.discs.filter(({ isLoose }) => !isLoose).length;
    canvas.ariaLabel = `${plural(peers.length, "peer")}, with ${plural(groups, "group")} of fast links`;
    this.#draw();
  }

  /** @param {Point} pointer */
  #near(pointer) {
    let [nearest, least] = [/** @type {string | undefined} */ (undefined), POINTER_REACH_PX];
    for (const [peer, { x, y }] of this.#layout.points) {
      const distance = Math.hypot(x - pointer.x, y - pointer.y);
      if (distance < least) [nearest, least] = [peer, distance];
    }
    return nearest;
  }

  /** @param {string | undefined} peer */
  #point(peer) {
    if (peer === this.#pointed) return;
    this.#pointed = peer;
    this.#draw();
  }

  #draw() {
    const { width, height } = canvas.getBoundingClientRect();
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const pointed = this.#peers.find(({ peer }) => peer === this.#pointed);
    setText(caption, pointed ? describe(pointed) : HINT);

    this.#drawDiscs();
    // The more links, the fainter each: a crowd of them should tint the map, not cover it.
    const faintness = Math.min(0.8, 5 / Math.sqrt(this.#peers.length));
    this.#drawLinks(this.#peers, pointed ? faintness / 4 : faintness, Math.min(1, this.#layout.unit / 12));
    this.#drawPeers(this.#peers, pointed ? 0.3 : 1);
    if (!pointed) return;
    this.#drawLinks([pointed], 1, 1);
    const ends = new Set([pointed, ...pointed.links].map(({ peer }) => peer));
    this.#drawPeers(this.#peers.filter(({ peer }) => ends.has(peer)), 1);
  }

  #drawDiscs() {
    [pen.fillStyle, pen.strokeStyle] = [colour("well"), colour("quiet")];
    pen.setLineDash([2, 4]);
    for (const { x, y, radius, isLoose } of this.#layout.discs) {
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      if (isLoose) pen.stroke();
      else pen.fill();
    }
  }

  /** @param {Peer[]} peers @param {number} opacity @param {number} thickness */
  #drawLinks(peers, opacity, thickness) {
    const { points } = this.#layout;
    pen.globalAlpha = opacity;
    for (const [speed, { width, dash }] of Object.entries(SPEEDS)) {
      // Dashing thousands of lines is slow, and they are too faint for it to show.
      pen.setLineDash(thickness < 1 ? [] : dash);
      [pen.strokeStyle, pen.lineWidth] = [colour(speed), width * thickness];
      for (const { peer, links } of peers) {
        for (const link of links) {
          const [from, to] = [points.get(peer), points.get(link.peer)];
          if (!from || !to || speedOf(link.mbps) !== speed) continue;
          pen.beginPath();
          pen.moveTo(from.x, from.y);
          pen.lineTo(to.x, to.y);
          pen.stroke();
        }
      }
    }
  }

  /** @param {Peer[]} peers @param {number} opacity */
  #drawPeers(peers, opacity) {
    const { points, unit } = this.#layout;
    pen.globalAlpha = opacity;
    for (const [label, alike] of Map.groupBy(peers, ({ label }) => label ?? "new")) {
      pen.fillStyle = colour(label);
      for (const { x, y } of alike.flatMap(({ peer }) => points.get(peer) ?? [])) {
        pen.beginPath();
        pen.arc(x, y, Math.max(1.2, Math.min(0.6 * unit, 10)), 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }
}

/** @param {Peer} peer */
function describe({ peer, label, links }) {
  const speeds = links.flatMap(({ mbps }) => (mbps === null ? [] : decimal(mbps, 1)));
  const measured = speeds.length > 0 ? `: ${speeds.join(", ")} Mbit/s` : "";
  return `${peer} · ${label ?? "has not played yet"} · ${plural(links.length, "link")}${measured}`;
}
