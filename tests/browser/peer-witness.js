// Runs in the page before its own scripts. It keeps WebRTC on loopback, and notes in `seen` what the player fetches.
// `reportProblem` comes from steps.mjs.
/* global reportProblem */

const seen = (globalThis.seen = { peerBytes: 0, uploadedBytes: 0, linked: [], closed: [], reached: {}, engine: null });
// `timeOffset` is where in a live stream the player's own clock begins.
Object.assign(seen, { stalls: 0, timeOffset: 0 });

globalThis.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(config) {
    if (config?.iceServers?.length) reportProblem(`a page named ICE servers: ${JSON.stringify(config.iceServers)}`);
    super({ ...config, iceServers: [] });
  }

  setRemoteDescription({ type, sdp }) {
    const isElsewhere = (line) => line.startsWith("a=candidate:") && !line.includes(" 127.0.0.1 ");
    return super.setRemoteDescription({ type, sdp: sdp.split("\n").filter((line) => !isElsewhere(line)).join("\n") });
  }
};

function follow(engine) {
  seen.engine = engine;
  engine.addEventListener("onPeerConnect", ({ peerId, streamType }) => seen.linked.push({ peerId, streamType }));
  engine.addEventListener("onPeerClose", ({ peerId }) => seen.closed.push(peerId));
  engine.addEventListener("onChunkUploaded", (bytes) => (seen.uploadedBytes += bytes));
  const ends = new Map();
  engine.addEventListener("onSegmentStart", ({ segment }) => ends.set(segment.url, segment.endTime));
  engine.addEventListener("onSegmentLoaded", ({ segmentUrl, bytesLength, downloadSource, streamType }) => {
    if (downloadSource === "p2p") seen.peerBytes += bytesLength;
    seen.reached[streamType] = Math.max(seen.reached[streamType] ?? 0, ends.get(segmentUrl));
  });
}

// hls.js assigns its class to this global; the page gets a subclass that records its events.
let WatchedHls;
Object.defineProperty(globalThis, "Hls", {
  get: () => WatchedHls,
  set(Hls) {
    WatchedHls = class extends Hls {
      constructor(config) {
        super(config);
        follow(config.fLoader.getEngine());
        this.on(Hls.Events.INIT_PTS_FOUND, (_, { initPTS, timescale }) => (seen.timeOffset = initPTS / timescale));
        this.on(Hls.Events.ERROR, (_, { details, fatal, error }) => {
          if (details === Hls.ErrorDetails.BUFFER_STALLED_ERROR) seen.stalls += 1;
          if (fatal) reportProblem(`hls.js gave up: ${details}: ${error.stack}`);
        });
      }
    };
  },
});
