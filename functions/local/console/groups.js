// Lays out the peers on the swarm's map. The real network is unknown, but peers with fast links among them probably
// share an office, so each such group is drawn as a disc.

/** @import { Peer } from "./api.js" */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {radius: number, peers: Peer[], isLoose: boolean}} Disc */

/** The tracker uses the same threshold for a fast link. */
export const FAST_MBPS = 10;
const ROUNDS = 8;
/** Two groups merge if this share of one's link speed leads to the other. Separate offices share far less. */
const MERGE_SHARE = 0.05;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
/** A group of up to this many is drawn as a ring, so that no link hides behind a peer. */
const MAX_RING_PEERS = 9;
/** The space between discs, in layout units. A peer takes about two units. */
const GAP = 1.2;
const MAX_PX_PER_UNIT = 44;
const MIN_PX_PER_UNIT = 0.1;
/** The layout shrinks by this factor until it fits. */
const SHRINK_STEP = 0.96;

/**
 * @param {Peer[]} peers
 * @param {{width: number, height: number}} size
 */
export function layOut(peers, { width, height }) {
  const discs = discsOf(peers.toSorted((a, b) => (a.peer < b.peer ? -1 : 1)));
  let unit = MAX_PX_PER_UNIT;
  while (unit > MIN_PX_PER_UNIT && !packInRows(discs, width / unit, height / unit)) unit *= SHRINK_STEP;

  /** @type {Map<string, Point>} */
  const points = new Map();
  for (const disc of discs) {
    Object.assign(disc, { x: disc.x * unit, y: disc.y * unit, radius: disc.radius * unit });
    const count = disc.peers.length;
    for (const [nth, { peer }] of disc.peers.entries()) {
      const angle = count <= MAX_RING_PEERS ? (2 * Math.PI * nth) / count - Math.PI / 2 : nth * GOLDEN_ANGLE;
      const reach = unit * Math.sqrt(count <= MAX_RING_PEERS ? count - 1 : nth + 0.5);
      points.set(peer, { x: disc.x + reach * Math.cos(angle), y: disc.y + reach * Math.sin(angle) });
    }
  }
  return { discs, points, unit };
}

/**
 * Groups peers by label propagation: in each round, a peer joins the group to which it has the most fast-link speed.
 * @param {Peer[]} peers
 * @returns {Disc[]} The groups, largest first, and then one disc for all the peers that are in no group.
 */
function discsOf(peers) {
  const indexOf = new Map(peers.map(({ peer }, index) => [peer, index]));
  /** @type {{other: number, mbps: number}[][]} */
  const fastLinks = peers.map(() => []);
  for (const [own, { links }] of peers.entries()) {
    for (const { peer, mbps } of links) {
      const other = indexOf.get(peer);
      if (other === undefined || mbps === null || mbps < FAST_MBPS) continue;
      fastLinks[own].push({ other, mbps });
      fastLinks[other].push({ other: own, mbps });
    }
  }

  const groupOf = peers.map((_, index) => index);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [own, links] of fastLinks.entries()) groupOf[own] = bestLinkedGroup(links, groupOf)?.group ?? own;
  }
  // Label propagation splits a large office into several groups, so well-connected groups are merged.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [group, members] of Map.groupBy(indexOf.values(), (index) => groupOf[index])) {
      const links = members.flatMap((index) => fastLinks[index]);
      const outward = links.filter(({ other }) => groupOf[other] !== group);
      const best = bestLinkedGroup(outward, groupOf);
      if (!best || best.mbps < links.reduce((sum, { mbps }) => sum + mbps, 0) * MERGE_SHARE) continue;
      for (const [index, own] of groupOf.entries()) if (own === group) groupOf[index] = best.group;
    }
  }

  const groups = [...Map.groupBy(peers, (_, index) => groupOf[index]).values()].sort((a, b) => b.length - a.length);
  const loose = groups.filter((group) => group.length === 1).flat();
  return [...groups.filter((group) => group.length > 1), loose]
    .filter((group) => group.length > 0)
    .map((group) => ({ x: 0, y: 0, radius: Math.sqrt(group.length) + 0.8, peers: group, isLoose: group === loose }));
}

/** @type {(links: {other: number, mbps: number}[], groupOf: number[]) => {group: number, mbps: number} | undefined} */
function bestLinkedGroup(links, groupOf) {
  const sums = new Map();
  for (const { other, mbps } of links) sums.set(groupOf[other], (sums.get(groupOf[other]) ?? 0) + mbps);
  return Array.from(sums, ([group, mbps]) => ({ group, mbps })).sort((a, b) => b.mbps - a.mbps)[0];
}

/**
 * Arranges the discs in centred rows, and returns whether they fit.
 * @type {(discs: Disc[], width: number, height: number) => boolean}
 */
function packInRows(discs, width, height) {
  const rows = [{ discs: /** @type {Disc[]} */ ([]), width: 0, height: 0 }];
  for (const disc of discs) {
    const side = 2 * disc.radius + GAP;
    if (rows[rows.length - 1].width + side > width) rows.push({ discs: [], width: 0, height: 0 });
    const row = rows[rows.length - 1];
    disc.x = row.width + side / 2;
    row.discs.push(disc);
    row.width += side;
    row.height = Math.max(row.height, side);
  }
  const spare = height - rows.reduce((sum, row) => sum + row.height, 0);
  let top = spare / (rows.length + 1);
  for (const row of rows) {
    for (const disc of row.discs) Object.assign(disc, { x: disc.x + (width - row.width) / 2, y: top + row.height / 2 });
    top += row.height + spare / (rows.length + 1);
  }
  return spare >= 0 && rows.every((row) => row.width <= width);
}
