// Where each peer goes in the swarm's map. Nobody has a map of the network, but peers with fast links among them are
// likely to share an office, so each such group is drawn as a disc.

/** @import { Peer } from "./api.js" */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {radius: number, peers: Peer[], isLoose: boolean}} Disc */

/** The tracker's own bound. */
export const FAST_MBPS = 10;
const VOTES = 8;
/** By speed. Between offices there is far less. */
const JOINING_SHARE = 0.05;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
/** So few are drawn as a ring, where no link hides behind a peer. */
const RING = 9;
/** In units of which a peer takes about two. */
const GAP = 1.2;
const MAX_PX_A_UNIT = 44;

/**
 * @param {Peer[]} peers
 * @param {{width: number, height: number}} size
 */
export function layOut(peers, { width, height }) {
  const discs = discsOf(peers.toSorted((a, b) => (a.peer < b.peer ? -1 : 1)));
  let unit = MAX_PX_A_UNIT;
  while (unit > 0.1 && !shelve(discs, width / unit, height / unit)) unit *= 0.96;

  /** @type {Map<string, Point>} */
  const points = new Map();
  for (const disc of discs) {
    Object.assign(disc, { x: disc.x * unit, y: disc.y * unit, radius: disc.radius * unit });
    const count = disc.peers.length;
    for (const [nth, { peer }] of disc.peers.entries()) {
      const angle = count <= RING ? (2 * Math.PI * nth) / count - Math.PI / 2 : nth * GOLDEN_ANGLE;
      const reach = unit * Math.sqrt(count <= RING ? count - 1 : nth + 0.5);
      points.set(peer, { x: disc.x + reach * Math.cos(angle), y: disc.y + reach * Math.sin(angle) });
    }
  }
  return { discs, points, unit };
}

/**
 * Label propagation: again and again, each peer joins the group that its fast links lead to most.
 * @param {Peer[]} peers
 * @returns {Disc[]} The largest first, and last one for all the peers that are in no group.
 */
function discsOf(peers) {
  const places = new Map(peers.map(({ peer }, place) => [peer, place]));
  /** @type {{other: number, mbps: number}[][]} */
  const fastLinks = peers.map(() => []);
  for (const [own, { links }] of peers.entries()) {
    for (const { peer, mbps } of links) {
      const other = places.get(peer);
      if (other === undefined || mbps === null || mbps < FAST_MBPS) continue;
      fastLinks[own].push({ other, mbps });
      fastLinks[other].push({ other: own, mbps });
    }
  }

  const groupOf = peers.map((_, place) => place);
  for (let vote = 0; vote < VOTES; vote++) {
    for (const [own, links] of fastLinks.entries()) groupOf[own] = strongest(links, groupOf)?.group ?? own;
  }
  // That leaves a large office in pieces, so a piece joins another that has a fair part of its links.
  for (let vote = 0; vote < VOTES; vote++) {
    for (const [group, members] of Map.groupBy(places.values(), (place) => groupOf[place])) {
      const links = members.flatMap((place) => fastLinks[place]);
      const outward = links.filter(({ other }) => groupOf[other] !== group);
      const best = strongest(outward, groupOf);
      if (!best || best.mbps < links.reduce((sum, { mbps }) => sum + mbps, 0) * JOINING_SHARE) continue;
      for (const [place, own] of groupOf.entries()) if (own === group) groupOf[place] = best.group;
    }
  }

  const groups = [...Map.groupBy(peers, (_, place) => groupOf[place]).values()].sort((a, b) => b.length - a.length);
  const loose = groups.filter((group) => group.length === 1).flat();
  return [...groups.filter((group) => group.length > 1), loose]
    .filter((group) => group.length > 0)
    .map((group) => ({ x: 0, y: 0, radius: Math.sqrt(group.length) + 0.8, peers: group, isLoose: group === loose }));
}

/** @type {(links: {other: number, mbps: number}[], groupOf: number[]) => {group: number, mbps: number} | undefined} */
function strongest(links, groupOf) {
  const sums = new Map();
  for (const { other, mbps } of links) sums.set(groupOf[other], (sums.get(groupOf[other]) ?? 0) + mbps);
  return Array.from(sums, ([group, mbps]) => ({ group, mbps })).sort((a, b) => b.mbps - a.mbps)[0];
}

/**
 * Sets the discs in centred rows, and tells whether they fit.
 * @type {(discs: Disc[], width: number, height: number) => boolean}
 */
function shelve(discs, width, height) {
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
