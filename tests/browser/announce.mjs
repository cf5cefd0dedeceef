// Two stock bittorrent-tracker clients announce, offer, answer and stop. The video need not exist.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { register } from "node:module";
import { api, base, encodedKey, key, swarm } from "./harness.mjs";
import { run, until } from "./steps.mjs";

// WebRTC for Node is native code that an install script fetches. Only signalling is tested, so a stand-in will do.
register("./webrtc-stand-in.mjs", import.meta.url);
const { default: Client } = await import("bittorrent-tracker/client");

/** Like a peer's id, an info hash may hold any bytes, and not only text. */
const infoHash = randomBytes(20);
let first, second;

await run(announce, offerAndAnswer, stop);

async function start() {
  const { token } = await api("v1/tokens", { video: key, user: randomUUID() });
  const announce = `${base.replace(/^http/, "ws")}v1/swarms/${encodedKey}/announce?token=${token}`;
  const client = new Client({ infoHash, peerId: randomBytes(20), announce, port: 6881, rtcConfig: { iceServers: [] } });
  const heard = { client, updates: [], peers: [] };
  client.on("update", (update) => heard.updates.push(update));
  client.on("peer", (peer) => heard.peers.push(peer));
  for (const trouble of ["warning", "error"]) client.on(trouble, assert.ifError);
  client.start();
  await until("the tracker answers an announcement", () => heard.updates.length > 0);
  return heard;
}

async function announce() {
  first = await start();
  assert.equal(first.updates[0].incomplete, 1);
  assert(first.updates[0].interval > 0);
  assert.equal((await swarm()).peers.length, 1);
}

async function offerAndAnswer() {
  second = await start();
  assert.equal(second.updates[0].incomplete, 2);
  const offerer = await until("the answer comes back", () => second.peers.find((peer) => peer._pc.remoteDescription));
  const answerer = first.peers.find((peer) => peer._pc.localDescription?.sdp === offerer._pc.remoteDescription.sdp);
  assert(answerer, "the answer was changed");
  assert.equal(answerer._pc.remoteDescription.sdp, offerer._pc.localDescription.sdp, "the offer was changed");
  assert.deepEqual([offerer.id, answerer.id], [first.client.peerId, second.client.peerId]);
}

async function stop() {
  second.client.stop();
  await until("the tracker counts one fewer", () => second.updates.at(-1).incomplete === 1);
  assert.equal((await swarm()).peers.length, 1);
}
