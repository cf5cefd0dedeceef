// Signing in and out, and following the URL's hash to a page.

import { access, forgetApiKey, hasApiKey, keepApiKey, listVideos } from "./api.js";
import { byId } from "./dom.js";
import { showLibrary } from "./library.js";
import { showModels } from "./models.js";
import { currentPlace } from "./places.js";
import { showShelves } from "./shelves.js";
import { showStreams } from "./streams.js";
import { showSwarm } from "./swarm.js";
import { watch } from "./watch.js";

const form = byId("sign-in");
const apiKey = byId("api-key", HTMLInputElement);
const signInError = byId("sign-in-error");
const signOut = byId("sign-out");
const pages = byId("pages");

let session = new AbortController();
let viewing = new AbortController();

const knock = () => listVideos({ prefix: "", after: null, limit: 1 });

function enter() {
  session.abort();
  session = new AbortController();
  form.hidden = true;
  byId("console").hidden = pages.hidden = false;
  signOut.hidden = !hasApiKey();
  showLibrary(session.signal);
  addEventListener("hashchange", openChosen, { signal: session.signal });
  openChosen();
}

function leave() {
  session.abort();
  viewing.abort();
  forgetApiKey();
  byId("console").hidden = pages.hidden = signOut.hidden = true;
  form.hidden = false;
  document.title = "Braidcast";
  apiKey.select();
  apiKey.focus();
}

function openChosen() {
  viewing.abort();
  viewing = new AbortController();
  const [{ page, key }, { signal }] = [currentPlace(), viewing];
  const title = { home: "", video: key, swarm: `Swarm of ${key}`, models: "Models" }[page];
  document.title = title ? `${title} · Braidcast` : "Braidcast";
  for (const link of pages.querySelectorAll("a")) link.ariaCurrent = link.dataset.page === page ? "page" : null;
  if (page === "home") showShelves(signal);
  if (page === "home") showStreams(signal);
  if (page === "video") watch(key, signal);
  if (page === "swarm") showSwarm(key, signal);
  if (page === "models") showModels(signal);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signInError.textContent = "";
  keepApiKey(apiKey.value);
  knock().then(
    () => {
      apiKey.value = "";
      enter();
    },
    (error) => {
      forgetApiKey();
      signInError.textContent = error.message;
    },
  );
});
signOut.addEventListener("click", leave);
access.addEventListener("refused", leave);
byId("retry").addEventListener("click", openChosen);

// A refusal brings up the form. Any other failure is for the library to report, and to retry.
await knock().catch(() => {});
if (form.hidden) enter();
