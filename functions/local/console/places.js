// Maps the URL's hash to a page. The other pages' hashes start with a slash, because a video's key never does.

import { encodeKey } from "./api.js";

/** @typedef {{page: "home" | "video" | "swarm" | "savings" | "models", key: string}} Place */

const MODELS = "/models";
const SAVINGS = "/savings";
const SWARM = "/swarm/";

/** @param {string} key */
export const videoLink = (key) => `#${encodeKey(key)}`;
/** @param {string} key */
export const swarmLink = (key) => `#${SWARM}${encodeKey(key)}`;

/** @returns {Place} */
export function currentPlace() {
  const hash = decoded(location.hash.slice(1));
  if (hash === MODELS) return { page: "models", key: "" };
  if (hash === SAVINGS) return { page: "savings", key: "" };
  if (hash.startsWith(SWARM)) return { page: "swarm", key: hash.slice(SWARM.length) };
  return { page: hash ? "video" : "home", key: hash };
}

/** @param {string} hash */
function decoded(hash) {
  try {
    return decodeURIComponent(hash);
  } catch {
    return hash; // A hash that was typed by hand may have a bare "%".
  }
}
