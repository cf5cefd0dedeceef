// Where the URL's hash leads. A video's key never starts with a slash, so the other pages do.

import { encodeKey } from "./api.js";

/** @typedef {{page: "home" | "video" | "swarm" | "models", key: string}} Place */

const MODELS = "/models";
const SWARM = "/swarm/";

/** @param {string} key */
export const videoLink = (key) => `#${encodeKey(key)}`;
/** @param {string} key */
export const swarmLink = (key) => `#${SWARM}${encodeKey(key)}`;

/** @returns {Place} */
export function currentPlace() {
  const hash = decoded(location.hash.slice(1));
  if (hash === MODELS) return { page: "models", key: "" };
  if (hash.startsWith(SWARM)) return { page: "swarm", key: hash.slice(SWARM.length) };
  return { page: hash ? "video" : "home", key: hash };
}

/** @param {string} hash */
function decoded(hash) {
  try {
    return decodeURIComponent(hash);
  } catch {
    return hash; // Typed by hand, with a bare "%".
  }
}
