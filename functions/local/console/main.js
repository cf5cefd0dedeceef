// Signs in and out, and opens the page that the URL's hash names.

import { access, forgetApiKey, hasApiKey, keepApiKey, listVideos } from "./api.js";
import { byId } from "./dom.js";
import { showLibrary } from "./library.js";
import { showModels } from "./models.js";
import { currentPlace } from "./places.js";
import { showSavings } from "./savings.js";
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

const checkAccess = () => listVideos({ prefix: "", after: null, limit: 1 });

function showConsole() {
  session.abort();
  session = new AbortController();
  form.hidden = true;
  byId("console").hidden = pages.hidden = false;
  signOut.hidden = !hasApiKey();
  showLibrary(session.signal);
  addEventListener("hashchange", openCurrentPage, { signal: session.signal });
  openCurrentPage();
}

function showSignIn() {
  session.abort();
  viewing.abort();
  forgetApiKey();
  byId("console").hidden = pages.hidden = signOut.hidden = true;
  form.hidden = false;
  document.title = "Braidcast";
  apiKey.select();
  apiKey.focus();
}

function openCurrentPage() {
  viewing.abort();
  viewing = new AbortController();
  const { page, key } = currentPlace();
  const { signal } = viewing;
  const title = { home: "", video: key, swarm: `Swarm of ${key}`, savings: "Savings", models: "Models" }[page];
  document.title = title ? `${title} · Braidcast` : "Braidcast";
  for (const link of pages.querySelectorAll("a")) link.ariaCurrent = link.dataset.page === page ? "page" : null;
  if (page === "home") {
    showShelves(signal);
    showStreams(signal);
  }
  if (page === "video") watch(key, signal);
  if (page === "swarm") showSwarm(key, signal);
  if (page === "savings") showSavings(signal);
  if (page === "models") showModels(signal);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signInError.textContent = "";
  keepApiKey(apiKey.value);
  checkAccess().then(
    () => {
      apiKey.value = "";
      showConsole();
    },
    (error) => {
      forgetApiKey();
      signInError.textContent = error.message;
    },
  );
});
signOut.addEventListener("click", showSignIn);
access.addEventListener("refused", showSignIn);
byId("retry").addEventListener("click", openCurrentPage);

// A 401 brings up the sign-in form. The library list reports any other failure, and retries.
await checkAccess().catch(() => {});
if (form.hidden) showConsole();
