// Just enough WebRTC to make offers and answers, with no network behind it, and the hook by which Node loads it in
// place of `webrtc-polyfill`.

import { randomUUID } from "node:crypto";

export function resolve(specifier, context, next) {
  return next(specifier === "webrtc-polyfill" ? import.meta.url : specifier, context);
}

export class RTCSessionDescription {
  constructor({ type, sdp }) {
    Object.assign(this, { type, sdp });
  }
}

export class RTCIceCandidate {}

export class RTCPeerConnection {
  createDataChannel = (label) => ({ label, close() {} });
  createOffer = async () => ({ type: "offer", sdp: `v=0\r\ns=${randomUUID()}\r\n` });
  createAnswer = async () => ({ type: "answer", sdp: `v=0\r\ns=${randomUUID()}\r\n` });

  async setLocalDescription(description) {
    this.localDescription = description;
    setImmediate(() => this.onicecandidate?.({ candidate: null }));
  }

  async setRemoteDescription(description) {
    this.remoteDescription = description;
  }

  close() {}
}
