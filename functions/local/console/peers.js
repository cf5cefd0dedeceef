// Makes an hls.js player share segments with the viewers that Braidcast's tracker chooses for it.
// It imports nothing, so that any site can use it as it is: see docs/browsers.md.

/** @import { default as HlsPlayer, HlsConfig } from "hls.js" */
/** @import { HlsJsP2PEngine as Engine } from "p2p-media-loader-hlsjs" */

/**
 * @typedef {object} Options
 * @property {typeof HlsPlayer} Hls
 * @property {typeof Engine} HlsJsP2PEngine
 * @property {string} url The master playlist, with the viewer's token.
 * @property {string} [swarm] The key of the video or stream. By default it is read from `url`.
 * @property {string} [tracker] Where `braidcast serve` is. By default, where `url` is.
 * @property {number} [slots] How many peers to ask for.
 * @property {string} [network] A hint at where the viewer is: a subnet, or an office's name.
 * @property {Partial<HlsConfig>} [config] For hls.js.
 * @typedef {{connect: string[], keep: string[], upload: boolean, next_report_s: number}} Advice
 */

/** A segment that starts within this is fetched at once, from the origin if it has not come from a peer by then. */
const URGENT_SECONDS = 10;
/** Target durations behind the newest segment: one to learn of the next, and one for it to be encoded and fetched. */
export const LIVE_BEHIND = 2;
const LEAST_URGENT_SECONDS = 0.5;
/** The longest pause between looks for a live segment that nobody is fetching. */
const LIVE_LOOK_MS = 300;
const TRACKER_PATIENCE_MS = 10_000;
const FIRST_RETRY_SECONDS = 2;
const LAST_RETRY_SECONDS = 30;
const ORIGIN_RETRY_MS = 1000;
/** As many as a report may hold. */
const MAX_QUALITIES = 1000;

const LOADER = {
  // Whatever the origin is asked for gets encoded, watched or not; left alone, the loader asks 50 minutes ahead.
  highDemandTimeWindow: URGENT_SECONDS,
  httpDownloadTimeWindow: 24,
  p2pDownloadTimeWindow: 60,
  // A cold segment may take 8 s and then answer 503. Asking again joins the work under way.
  httpNotReceivingBytesTimeoutMs: 15_000,
  httpErrorRetries: 6,
};

/**
 * An hls.js player, to be given its media and source as usual. It plays from the origin at once, joins the swarm
 * whenever the tracker answers, and leaves when it is destroyed.
 * @param {Options} options
 */
export function createPlayer({ Hls, HlsJsP2PEngine, url, swarm, tracker, slots = 4, network, config }) {
  const playlist = new URL(url, document.baseURI);
  const routes = routesOf(playlist, swarm, tracker);
  // With a token of its own choosing, a first report whose answer was lost can be sent again.
  const [peer, token] = [randomHex(20), randomHex(32)];
  const socket = new URL(routes.announce.replace(/^http/, "ws"));
  socket.searchParams.set("peer_token", token);
  // Free of the token, and what a stock player arrives at, so that the two kinds share.
  const swarmId = playlist.origin + playlist.pathname;
  /** @type {Set<string>} */
  const failedUrls = new Set();
  const engine = new HlsJsP2PEngine({
    core: {
      ...LOADER,
      // Until the first report: the tracker takes a peer that announces before it reports for a stock player.
      isP2PDisabled: true,
      // Both have public servers as their defaults.
      announceTrackers: [socket.href],
      rtcConfig: { iceServers: [] },
      swarmId,
      // It fills the whole id, which would otherwise differ from one quality to the next.
      trackerClientVersionPrefix: peer,
      // The loader would spend all its retries in an instant.
      httpRequestSetup: async (url) => void (failedUrls.delete(url) && (await sleep(ORIGIN_RETRY_MS))),
    },
  });
  engine.addEventListener("onSegmentError", ({ segment, peerId }) => peerId ?? failedUrls.add(segment.url));

  const buffer = { maxBufferLength: URGENT_SECONDS, maxMaxBufferLength: URGENT_SECONDS };
  // Left alone, the loader plays from the far end of a live playlist. hls.js refuses seconds and counts together.
  const delay = config?.liveSyncDuration === undefined && { liveSyncDurationCount: LIVE_BEHIND };
  const loaders = /** @type {Partial<HlsConfig>} */ (engine.getConfigForHlsJs());
  // A worker takes over the bytes that it is handed, which leaves the loader with empty segments to share.
  const hls = new Hls({ ...buffer, ...delay, ...config, ...loaders, enableWorker: false });
  engine.bindHls(hls);
  mendPlaylists(Hls, hls, engine);
  hls.on(Hls.Events.MANIFEST_LOADED, (_, { levels }) => {
    // Peers know a segment by its number, which each of a stream's recordings uses again.
    const [, recording] = levels[0].url.match(/([^/]+)\/[^/]+\/(?:live|whole)-\d+\.m3u8/) ?? [];
    if (recording) configure(engine, { swarmId: `${swarmId}#${recording}` });
  });

  const leaving = new AbortController();
  hls.on(Hls.Events.DESTROYING, () => leaving.abort());
  const member = { routes, engine, links: new Links(engine, 2 * slots), tally: new Tally(Hls, hls, engine) };
  const identity = { peer, token, slots, network };
  if ("RTCPeerConnection" in globalThis) keepReporting(member, identity, leaving.signal);
  shareLiveEdge(Hls, hls, engine, leaving.signal);
  return Object.assign(hls, { p2pEngine: engine });
}

/** @type {(playlist: URL, swarm?: string, tracker?: string) => {announce: string, reports: string}} */
function routesOf(playlist, swarm, tracker) {
  const [, server, kind, path] = playlist.href.match(/^(.*?)\/v1\/(?:(videos|live)\/([^?]+)\/master\.m3u8)?/) ?? [];
  const key = kind === "live" ? `.live/${path}` : path;
  const [base, name] = [tracker ?? server, swarm?.split("/").map(encodeURIComponent).join("/") ?? key];
  if (!base || !name) throw new Error("This URL does not tell the `swarm` and the `tracker`: give them.");
  const token = playlist.searchParams.get("token");
  const query = token ? `?${new URLSearchParams({ token })}` : "";
  const root = `${new URL(base, document.baseURI).href.replace(/\/$/, "")}/v1/swarms/${name}`;
  return { announce: `${root}/announce${query}`, reports: `${root}/reports${query}` };
}

/**
 * @param {{routes: ReturnType<typeof routesOf>, engine: Engine, links: Links, tally: Tally}} member
 * @param {object} identity What every report repeats.
 * @param {AbortSignal} signal
 */
async function keepReporting({ routes, engine, links, tally }, identity, signal) {
  let [iceServers, retrySeconds] = [null, FIRST_RETRY_SECONDS];
  while (!signal.aborted) {
    const played = tally.take();
    try {
      iceServers ??= (await ask(routes.announce, signal)).ice_servers;
      /** @type {Advice} */
      const advice = await ask(routes.reports, signal, { ...identity, ...played, links: links.measure() });
      configure(engine, { isP2PDisabled: false, isP2PUploadDisabled: !advice.upload, rtcConfig: { iceServers } });
      links.keepOnly([...advice.connect, ...advice.keep]);
      reopenSockets(engine);
      retrySeconds = FIRST_RETRY_SECONDS;
      await sleep(advice.next_report_s * 1000);
    } catch (error) {
      tally.putBackBytes(played);
      // If our record expired and our socket spoke first, the tracker holds our name for it until it closes.
      if (error instanceof Error && error.cause === 403) configure(engine, { isP2PDisabled: true });
      await sleep(retrySeconds * 1000 * (0.5 + Math.random()));
      retrySeconds = Math.min(2 * retrySeconds, LAST_RETRY_SECONDS);
    }
  }
}

/** @type {(engine: Engine, core: object) => void} It heeds `rtcConfig` and `swarmId` too, though its types do not say so. */
const configure = (engine, core) => engine.applyDynamicConfig({ core });

/** @type {(url: string, signal: AbortSignal, body?: object) => Promise<any>} */
async function ask(url, signal, body) {
  const response = await fetch(url, {
    ...(body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }),
    signal: AbortSignal.any([signal, AbortSignal.timeout(TRACKER_PATIENCE_MS)]),
  });
  if (!response.ok) throw new Error(`The tracker answered ${response.status}.`, { cause: response.status });
  return response.json();
}

/**
 * Near a live edge every segment would be urgent, and come from the origin. Instead, whoever first finds that no peer
 * has a segment on its way fetches it, and the others wait for that for half of the time that they have in hand.
 * @param {typeof HlsPlayer} Hls @param {HlsPlayer} hls @param {Engine} engine @param {AbortSignal} signal
 */
function shareLiveEdge({ Events }, hls, engine, signal) {
  let isLooking = false;
  hls.on(Events.LEVEL_UPDATED, async (_, { details: { live, updated, edge, targetduration } }) => {
    if (!live || !updated) return;
    const inHand = edge - targetduration - (hls.media?.currentTime ?? 0);
    const highDemandTimeWindow = Math.min(Math.max(inHand / 2, LEAST_URGENT_SECONDS), URGENT_SECONDS);
    configure(engine, { highDemandTimeWindow });
    if (isLooking) return;
    isLooking = true;
    while (!signal.aborted) {
      fetchUnclaimed(engine);
      // At random, so that of two viewers who learn of a segment together, one is first.
      await sleep(LIVE_LOOK_MS * Math.random());
    }
  });
}

/** What was played and fetched since the last report. */
class Tally {
  static #empty = () => ({ qualities: /** @type {number[]} */ ([]), rebuffers: 0, peer_bytes: 0, origin_bytes: 0 });
  #counts = Tally.#empty();

  /** @param {typeof HlsPlayer} Hls @param {HlsPlayer} hls @param {Engine} engine */
  constructor({ Events, ErrorDetails }, hls, engine) {
    hls.on(Events.FRAG_CHANGED, (_, { frag }) => {
      const share = hls.levels[frag.level]?.bitrate / Math.max(...hls.levels.map(({ bitrate }) => bitrate));
      if (this.#counts.qualities.length < MAX_QUALITIES) this.#counts.qualities.push(share || 1);
    });
    hls.on(Events.ERROR, (_, { details }) => {
      if (details === ErrorDetails.BUFFER_STALLED_ERROR) this.#counts.rebuffers += 1;
    });
    // Only what hls.js fetched by itself, as it does outside a swarm, has network details.
    hls.on(Events.FRAG_LOADED, (_, { frag, networkDetails }) => {
      if (networkDetails) this.#counts.origin_bytes += frag.stats.loaded;
    });
    engine.addEventListener("onChunkDownloaded", (bytes, source) => {
      this.#counts[source === "p2p" ? "peer_bytes" : "origin_bytes"] += bytes;
    });
  }

  take() {
    const counts = this.#counts;
    this.#counts = Tally.#empty();
    return counts;
  }

  /**
   * Bytes add up whenever they are told, but old stalls would be held against today's links.
   * @param {{peer_bytes: number, origin_bytes: number}} untold
   */
  putBackBytes({ peer_bytes, origin_bytes }) {
    this.#counts.peer_bytes += peer_bytes;
    this.#counts.origin_bytes += origin_bytes;
  }
}

/** A link's speed while it has something to deliver. Picture and sound may be under way at once. */
class Meter {
  #underWay = 0;
  #since = 0;
  #busyMs = 0;
  /** @type {number | null} */
  #mbps = null;
  bytes = 0;

  /** @param {number} change In the number of segments under way. */
  advance(change) {
    const now = performance.now();
    if (this.#underWay > 0) this.#busyMs += now - this.#since;
    this.#since = now;
    this.#underWay = Math.max(0, this.#underWay + change);
  }

  /** Since the last reading that found any bytes. */
  read() {
    this.advance(0);
    if (this.bytes > 0) {
      this.#mbps = (8 * this.bytes) / 1000 / Math.max(this.#busyMs, 1);
      this.bytes = this.#busyMs = 0;
    }
    return this.#mbps;
  }
}

/** A link is all the connections to one peer: the loader makes one for each quality and sound track. */
class Links {
  #engine;
  /** @type {Map<string | undefined, Meter>} */
  #meters = new Map();
  /** @type {string[]} Those in the latest report. */
  #reported = [];
  /** @type {string[]} Those in the one before as well. Of a newer link, the other end may not have told yet. */
  #settled = [];

  /** @param {Engine} engine @param {number} limit */
  constructor(engine, limit) {
    this.#engine = engine;
    engine.addEventListener("onPeerConnect", async ({ peerId }) => {
      if (this.#meters.has(peerId)) return;
      this.#meters.set(peerId, new Meter());
      await sleep(0); // The loader lists a connection only after it has told of it.
      if (this.#peers().length > limit) this.#close(peerId);
    });
    engine.addEventListener("onPeerClose", ({ peerId }) => {
      if (!this.#peers().includes(peerId)) this.#meters.delete(peerId);
    });
    engine.addEventListener("onSegmentStart", ({ peerId }) => this.#meters.get(peerId)?.advance(1));
    const ended = (/** @type {{peerId?: string}} */ { peerId }) => this.#meters.get(peerId)?.advance(-1);
    engine.addEventListener("onSegmentLoaded", ended);
    engine.addEventListener("onSegmentAbort", ended);
    engine.addEventListener("onSegmentError", ended);
    engine.addEventListener("onChunkDownloaded", (bytes, _, peerId) => {
      const meter = this.#meters.get(peerId);
      if (meter) meter.bytes += bytes;
    });
  }

  measure() {
    const peers = this.#peers();
    this.#settled = peers.filter((peer) => this.#reported.includes(peer));
    this.#reported = peers;
    return peers.map((peer) => ({ peer, mbps: this.#meters.get(peer)?.read() ?? null }));
  }

  /** @param {string[]} wanted */
  keepOnly(wanted) {
    for (const peer of this.#settled) if (!wanted.includes(peer)) this.#close(peer);
  }

  #peers() {
    return [...new Set(connectionsOf(this.#engine).map(({ id }) => id))];
  }

  /** @param {string} peer */
  #close(peer) {
    for (const connection of connectionsOf(this.#engine)) if (connection.id === peer) connection.destroy();
  }
}

// p2p-media-loader 2.3.1 offers no way to do what follows. Nothing else reaches inside it.

/** @type {(engine: any) => any[]} One for picture and one for sound. */
const loadersOf = ({ core }) => [core.mainStreamLoader, core.secondaryStreamLoader].filter(Boolean);

/** @type {(engine: Engine) => any[]} One for each quality and sound track in use. */
const trackerClientsOf = (engine) =>
  loadersOf(engine)
    .flatMap(({ p2pLoaders }) => [...p2pLoaders.loaders.values()])
    .map(({ loader }) => loader.trackerClient);

/** @type {(engine: Engine) => {id: string, destroy: () => void}[]} */
const connectionsOf = (engine) => trackerClientsOf(engine).flatMap((client) => [...client.peers()]);

/** @param {Engine} engine By itself it waits from some minutes to an hour. */
function reopenSockets(engine) {
  for (const { client } of trackerClientsOf(engine)) {
    const [socket] = client._trackers;
    if (!socket?.reconnecting) continue;
    clearTimeout(socket.reconnectTimer);
    // Of the clients that share a socket, only the one that opens it would announce by itself.
    socket.reconnecting = false;
    if (socket.destroyed) socket._openSocket();
    client.update();
  }
}

/** @param {Engine} engine By itself it takes some seconds to volunteer, and one to see that a segment is urgent. */
function fetchUnclaimed(engine) {
  for (const loader of loadersOf(engine)) {
    const { requests, config } = loader;
    for (const { segment, statuses } of loader.generateQueue().queue) {
      const isUnclaimed = statuses.isHttpDownloadable && !statuses.isP2PDownloadable && !requests.get(segment);
      if (isUnclaimed && requests.executingHttpCount < config.simultaneousHttpDownloads) loader.loadThroughHttp(segment);
    }
    loader.requestProcessQueueMicrotask();
  }
}

/** @param {typeof HlsPlayer} Hls @param {HlsPlayer} hls @param {any} engine */
function mendPlaylists({ Events }, hls, { segmentManager }) {
  const update = segmentManager.updatePlaylist.bind(segmentManager);
  // Once a live playlist ends, it would number segments from the window's start, and take them for older ones.
  segmentManager.updatePlaylist = (/** @type {any} */ { details }) => update({ details: { ...details, live: true } });
  // It would hear of new sound only after hls.js had asked for it, and so leave that to the origin.
  hls.on(Events.AUDIO_TRACK_UPDATED, (_, track) => segmentManager.updatePlaylist(track));
}

/** @param {number} digits */
const randomHex = (digits) => Array.from(crypto.getRandomValues(new Uint8Array(digits)), hexDigit).join("");
/** @param {number} byte */
const hexDigit = (byte) => (byte % 16).toString(16);
/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
