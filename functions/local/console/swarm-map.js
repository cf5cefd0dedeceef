// Draws the swarm's peers and links. It uses a canvas, because thousands of elements would be slow.

import { byId, setText } from "./dom.js";
import { decimal, plural } from "./format.js";
import { FAST_MBPS, layOut } from "./groups.js";

/** @import { Peer } from "./api.js" */
/** @import { Point } from "./groups.js" */

const POINTER_REACH_PX = 14;
const HINT =
  "A disc holds peers with fast links among them; a dashed one, those with none. Point at a peer for its links.";

/** Each key is also a colour in swarm.css. Links are drawn in this order. */
const SPEEDS = { idle: { width: 1, dash: [3, 4] }, slow: { width: 1, dash: [] }, fast: { width: 2, dash: [] } };
/** @param {number | null} mbps */
const speedOf = (mbps) => (mbps === null ? "idle" : mbps < FAST_MBPS ? "slow" : "fast");

const canvas = byId("swarm-map", HTMLCanvasElement);
const caption = byId("swarm-caption");
const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/**
 * Resolves a CSS colour variable. A drawing context cannot parse `light-dark()`, so the element's style does it.
 * @param {string} name
 */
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
    /** @type {string | undefined} */
    let nearest;
    let least = POINTER_REACH_PX;
    for (const [peer, { x, y }] of this.#layout.points) {
      const distance = Math.hypot(x - pointer.x, y - pointer.y);
      if (distance < least) {
        nearest = peer;
        least = distance;
      }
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
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    const pointed = this.#peers.find(({ peer }) => peer === this.#pointed);
    setText(caption, pointed ? describe(pointed) : HINT);

    this.#drawDiscs();
    // Links are fainter in a larger swarm, so that they tint the map and do not cover it.
    const linkOpacity = Math.min(0.8, 5 / Math.sqrt(this.#peers.length));
    this.#drawLinks(this.#peers, pointed ? linkOpacity / 4 : linkOpacity, Math.min(1, this.#layout.unit / 12));
    this.#drawPeers(this.#peers, pointed ? 0.3 : 1);
    if (!pointed) return;
    this.#drawLinks([pointed], 1, 1);
    const ends = new Set([pointed, ...pointed.links].map(({ peer }) => peer));
    this.#drawPeers(this.#peers.filter(({ peer }) => ends.has(peer)), 1);
  }

  #drawDiscs() {
    context.fillStyle = colour("well");
    context.strokeStyle = colour("quiet");
    context.setLineDash([2, 4]);
    for (const { x, y, radius, isLoose } of this.#layout.discs) {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      if (isLoose) context.stroke();
      else context.fill();
    }
  }

  /** @param {Peer[]} peers @param {number} opacity @param {number} thickness */
  #drawLinks(peers, opacity, thickness) {
    const { points } = this.#layout;
    context.globalAlpha = opacity;
    for (const [speed, { width, dash }] of Object.entries(SPEEDS)) {
      // Dashing thousands of lines is slow, and they are too faint for it to show.
      context.setLineDash(thickness < 1 ? [] : dash);
      context.strokeStyle = colour(speed);
      context.lineWidth = width * thickness;
      for (const { peer, links } of peers) {
        for (const link of links) {
          const from = points.get(peer);
          const to = points.get(link.peer);
          if (!from || !to || speedOf(link.mbps) !== speed) continue;
          context.beginPath();
          context.moveTo(from.x, from.y);
          context.lineTo(to.x, to.y);
          context.stroke();
        }
      }
    }
  }

  /** @param {Peer[]} peers @param {number} opacity */
  #drawPeers(peers, opacity) {
    const { points, unit } = this.#layout;
    context.globalAlpha = opacity;
    for (const [label, alike] of Map.groupBy(peers, ({ label }) => label ?? "new")) {
      context.fillStyle = colour(label);
      for (const { x, y } of alike.flatMap(({ peer }) => points.get(peer) ?? [])) {
        context.beginPath();
        context.arc(x, y, Math.max(1.2, Math.min(0.6 * unit, 10)), 0, 2 * Math.PI);
        context.fill();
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
