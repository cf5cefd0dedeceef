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

/** A segment that plays within this many seconds is urgent. Unless a peer has delivered it, the origin is asked. */
const URGENT_SECONDS = 10;
/** A live stream plays this many target durations behind: one to learn of a segment, and one to encode and fetch it. */
export const LIVE_BEHIND = 2;
const LEAST_URGENT_SECONDS = 0.5;
/** This is the longest pause between checks for a live segment that nobody is fetching. */
const LIVE_CHECK_MS = 300;
const TRACKER_PATIENCE_MS = 10_000;
const FIRST_RETRY_SECONDS = 2;
const LAST_RETRY_SECONDS = 30;
const ORIGIN_RETRY_MS = 1000;
/** A report may list the qualities of at most this many segments. */
const MAX_QUALITIES = 1000;
/** A download's speed is measured over this long. */
const PACE_CHECK_MS = 500;
/** A viewer would rather wait this long for a segment than get a lower quality. */
const BEARABLE_WAIT_SECONDS = 1.5;

const LOADER = {
  // By default the loader asks 50 minutes ahead, and the origin would encode all of that.
  highDemandTimeWindow: URGENT_SECONDS,
  httpDownloadTimeWindow: 24,
  p2pDownloadTimeWindow: 60,
  // A cold segment may take 8 s and then answer 503. Asking again joins the work under way.
  httpNotReceivingBytesTimeoutMs: 15_000,
  httpErrorRetries: 6,
};

/**
 * Returns an hls.js player, which is given its media and source as usual. It plays from the origin at once, joins the
 * swarm when the tracker answers, and leaves when it is destroyed.
 * @param {Options} options
 */
export function createPlayer({ Hls, HlsJsP2PEngine, url, swarm, tracker, slots = 4, network, config }) {
  const playlist = new URL(url, document.baseURI);
  const routes = routesOf(playlist, swarm, tracker);
  const peer = randomHex(20);
  // The peer chooses its own token, so that it can repeat a first report whose answer was lost.
  const token = randomHex(32);
  const socket = new URL(routes.announce.replace(/^http/, "ws"));
  socket.searchParams.set("peer_token", token);
  // A stock player derives the same id, so the two kinds of player share segments.
  const swarmId = playlist.origin + playlist.pathname;
  /** @type {Set<string>} */
  const failedUrls = new Set();
  const engine = new HlsJsP2PEngine({
    core: {
      ...LOADER,
      // Sharing waits for the first report, or the tracker would mistake this peer for a stock player.
      isP2PDisabled: true,
      // These two settings would otherwise default to public servers.
      announceTrackers: [socket.href],
      rtcConfig: { iceServers: [] },
      swarmId,
      // This prefix fills the whole peer id, which would otherwise differ from one quality to the next.
      trackerClientVersionPrefix: peer,
      // The loader would spend all its retries in an instant.
      httpRequestSetup: async (url) => void (failedUrls.delete(url) && (await sleep(ORIGIN_RETRY_MS))),
    },
  });
  engine.addEventListener("onSegmentError", ({ segment, peerId }) => peerId ?? failedUrls.add(segment.url));

  const buffer = { maxBufferLength: URGENT_SECONDS, maxMaxBufferLength: URGENT_SECONDS };
  // By default the loader starts at a live playlist's oldest segment. hls.js takes a count or a duration, but not both.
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
  abandonSlowSegments(Hls, hls, engine, leaving.signal);
  return Object.assign(hls, { p2pEngine: engine });
}

/** @type {(playlist: URL, swarm?: string, tracker?: string) => {announce: string, reports: string}} */
function routesOf(playlist, swarm, tracker) {
  const [, server, kind, path] = playlist.href.match(/^(.*?)\/v1\/(?:(videos|live)\/([^?]+)\/master\.m3u8)?/) ?? [];
  const key = kind === "live" ? `.live/${path}` : path;
  const base = tracker ?? server;
  const name = swarm?.split("/").map(encodeURIComponent).join("/") ?? key;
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
  let iceServers = null;
  let retrySeconds = FIRST_RETRY_SECONDS;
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
      // If our record expired and our socket then announced, the tracker reserves our name until the socket closes.
      if (error instanceof Error && error.cause === 403) configure(engine, { isP2PDisabled: true });
      await sleep(retrySeconds * 1000 * (0.5 + Math.random()));
      retrySeconds = Math.min(2 * retrySeconds, LAST_RETRY_SECONDS);
    }
  }
}

/** @type {(engine: Engine, core: object) => void} The engine also takes `rtcConfig` and `swarmId` here. */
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
 * Near a live edge every segment would be urgent, and so would come from the origin. Instead, the first viewer to find
 * that no peer is fetching a segment fetches it. The others wait for that viewer until half of their buffer is gone.
 * @param {typeof HlsPlayer} Hls @param {HlsPlayer} hls @param {Engine} engine @param {AbortSignal} signal
 */
function shareLiveEdge({ Events }, hls, engine, signal) {
  let isChecking = false;
  hls.on(Events.LEVEL_UPDATED, async (_, { details: { live, updated, edge, targetduration } }) => {
    if (!live || !updated) return;
    const buffered = edge - targetduration - (hls.media?.currentTime ?? 0);
    const highDemandTimeWindow = Math.min(Math.max(buffered / 2, LEAST_URGENT_SECONDS), URGENT_SECONDS);
    configure(engine, { highDemandTimeWindow });
    if (isChecking) return;
    isChecking = true;
    while (!signal.aborted) {
      fetchUnclaimed(engine);
      // The pause is random, so that two viewers who learn of a segment together do not both fetch it.
      await sleep(LIVE_CHECK_MS * Math.random());
    }
  });
}

/**
 * The loader hides a download's progress from hls.js, which then never gives up on a segment. On a link that has
 * slowed down, an original's segment could take a minute. This switches to a quality that the link can carry.
 * @param {typeof HlsPlayer} Hls @param {HlsPlayer} hls @param {Engine} engine @param {AbortSignal} signal
 */
async function abandonSlowSegments({ Events }, hls, engine, signal) {
  /** @type {import("hls.js").Fragment | undefined} */
  let frag;
  hls.on(Events.FRAG_LOADING, (_, loading) => {
    if (loading.frag.type === "main") frag = loading.frag;
  });
  function progress() {
    const download = awaitedDownload(engine);
    if (download) return { frag, loaded: download.loadedBytes, total: download.totalBytes };
    // Outside a swarm hls.js fetches by itself, but it gives up on no segment until it has begun to play.
    return frag && { frag, loaded: frag.stats.loaded, total: frag.stats.total };
  }

  while (!signal.aborted) {
    const before = progress();
    await sleep(PACE_CHECK_MS);
    if (signal.aborted || !hls.autoLevelEnabled) continue;
    const now = progress();
    // Until the first byte, the origin may still be encoding.
    if (!frag || before?.frag !== frag || !before.loaded || !now?.total || now.loaded < before.loaded) continue;

    const bitsPerSecond = (8000 * (now.loaded - before.loaded)) / PACE_CHECK_MS;
    const bitsLeft = 8 * (now.total - now.loaded);
    const buffered = hls.mainForwardBufferInfo?.len ?? 0;
    if (bitsLeft <= bitsPerSecond * (buffered + BEARABLE_WAIT_SECONDS)) continue;
    const lower = hls.levels.slice(0, frag.level);
    const level = Math.max(0, lower.findLastIndex(({ maxBitrate }) => maxBitrate <= bitsPerSecond));
    if (lower.length === 0 || lower[level].averageBitrate * frag.duration >= bitsLeft) continue;

    hls.bandwidthEstimate = Math.max(bitsPerSecond, lower[0].maxBitrate);
    hls.nextLoadLevel = level;
    frag.abortRequests();
    hls.trigger(Events.FRAG_LOAD_EMERGENCY_ABORTED, { frag, part: null, stats: frag.stats });
  }
}

/** Counts what was played and fetched since the last report. */
class Tally {
  static #empty = () => ({ qualities: /** @type {number[]} */ ([]), rebuffers: 0, peer_bytes: 0, origin_bytes: 0 });
  #counts = Tally.#empty();

  /** @param {typeof HlsPlayer} Hls @param {HlsPlayer} hls @param {Engine} engine */
  constructor({ Events, ErrorDetails }, hls, engine) {
    hls.on(Events.FRAG_CHANGED, (_, { frag }) => {
      // An original in a newer codec is the best quality, though it may not take the most bits.
      const isOriginal = frag.baseurl.includes("/original/");
      const most = Math.max(...hls.levels.map(({ bitrate }) => bitrate));
      const share = isOriginal ? 1 : hls.levels[frag.level]?.bitrate / most;
      if (this.#counts.qualities.length < MAX_QUALITIES) this.#counts.qualities.push(share || 1);
    });
    hls.on(Events.ERROR, (_, { details }) => {
      if (details === ErrorDetails.BUFFER_STALLED_ERROR) this.#counts.rebuffers += 1;
    });
    // A segment has network details only if hls.js fetched it without the loader, as it does outside a swarm.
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
   * Keeps the bytes of a report that failed. Its stalls are dropped, since the tracker would blame the current links.
   * @param {{peer_bytes: number, origin_bytes: number}} unreported
   */
  putBackBytes({ peer_bytes, origin_bytes }) {
    this.#counts.peer_bytes += peer_bytes;
    this.#counts.origin_bytes += origin_bytes;
  }
}

/** Measures a link's speed while it has something to deliver. Video and audio may be under way at once. */
class Meter {
  #underWay = 0;
  #since = 0;
  #busyMs = 0;
  /** @type {number | null} */
  #mbps = null;
  bytes = 0;

  /** @param {number} change This is added to the number of segments under way. */
  advance(change) {
    const now = performance.now();
    if (this.#underWay > 0) this.#busyMs += now - this.#since;
    this.#since = now;
    this.#underWay = Math.max(0, this.#underWay + change);
  }

  /** Returns the speed since the last reading, or that reading again if no bytes have come since. */
  read() {
    this.advance(0);
    if (this.bytes > 0) {
      this.#mbps = (8 * this.bytes) / 1000 / Math.max(this.#busyMs, 1);
      this.bytes = this.#busyMs = 0;
    }
    return this.#mbps;
  }
}

/** A link is all the connections to one peer: the loader makes one for each quality and audio track. */
class Links {
  #engine;
  /** @type {Map<string | undefined, Meter>} */
  #meters = new Map();
  /** @type {string[]} These peers were in the latest report. */
  #reported = [];
  /**
   * These peers were in the last two reports. A newer link is kept, as its other end may not have reported it.
   * @type {string[]}
   */
  #settled = [];

  /** @param {Engine} engine @param {number} limit */
  constructor(engine, limit) {
    this.#engine = engine;
    engine.addEventListener("onPeerConnect", async ({ peerId }) => {
      if (this.#meters.has(peerId)) return;
      this.#meters.set(peerId, new Meter());
      await sleep(0); // The loader lists a connection only after this event.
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

// Only the functions below use the internals of p2p-media-loader 2.3.1. Its API offers no way to do what they do.

/** @type {(engine: any) => any[]} The engine has one loader for video and one for audio. */
const loadersOf = ({ core }) => [core.mainStreamLoader, core.secondaryStreamLoader].filter(Boolean);

/** @type {(engine: Engine) => any[]} The engine has one tracker client for each quality and audio track in use. */
const trackerClientsOf = (engine) =>
  loadersOf(engine)
    .flatMap(({ p2pLoaders }) => [...p2pLoaders.loaders.values()])
    .map(({ loader }) => loader.trackerClient);

/** @type {(engine: any) => any} Returns the download of the video segment that hls.js is waiting for, if any. */
function awaitedDownload({ core: { mainStreamLoader: loader } }) {
  return loader?.engineRequest?.status === "pending" ? loader.requests.get(loader.engineRequest.segment) : undefined;
}

/** @type {(engine: Engine) => {id: string, destroy: () => void}[]} */
const connectionsOf = (engine) => trackerClientsOf(engine).flatMap((client) => [...client.peers()]);

/**
 * Reconnects to the tracker now. By itself, the engine would wait up to an hour.
 * @param {Engine} engine
 */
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

/**
 * Asks the origin now for the segments that no peer has. By itself, the engine would wait for seconds.
 * @param {Engine} engine
 */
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
  // Once a live playlist ends, the loader would number its segments from 0 and mistake them for older ones.
  segmentManager.updatePlaylist = (/** @type {any} */ { details }) => update({ details: { ...details, live: true } });
  // The loader would learn of a new audio segment only after hls.js had asked the origin for it.
  hls.on(Events.AUDIO_TRACK_UPDATED, (_, track) => segmentManager.updatePlaylist(track));
}

/** @param {number} digits */
const randomHex = (digits) => Array.from(crypto.getRandomValues(new Uint8Array(digits)), hexDigit).join("");
/** @param {number} byte */
const hexDigit = (byte) => (byte % 16).toString(16);
/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
