// Runs in the page before its own scripts, and reports every stall and error that a viewer would meet.
// The console needs no hooks for it. `reportProblem` comes from play.mjs.
/* global reportProblem */

/** Whether playback has moved on since it began or last sought; only then is waiting a stall. */
let steady = false;
let startedFrom = 0;
/** This is true from a choice in the quality menu until the video changes size. A wait during that time is no stall. */
let switching = false;

/** Media events do not bubble, but they can be captured. */
function onMedia(type, listener) {
  addEventListener(type, ({ target }) => target instanceof HTMLMediaElement && listener(target), true);
}

for (const type of ["loadstart", "seeking"]) {
  onMedia(type, (video) => {
    steady = false;
    startedFrom = video.currentTime;
  });
}
onMedia("timeupdate", (video) => (steady ||= !video.seeking && video.currentTime > startedFrom + 0.25));
addEventListener("change", ({ target }) => (switching ||= target instanceof HTMLSelectElement));
onMedia("resize", () => (switching = false));
onMedia("waiting", (video) => {
  if (steady && !switching && !video.seeking) reportProblem(`stalled at ${video.currentTime} s`);
});
onMedia("error", (video) => reportProblem(`media error ${video.error.code}: ${video.error.message}`));

addEventListener("securitypolicyviolation", ({ effectiveDirective, blockedURI }) => {
  reportProblem(`the CSP's ${effectiveDirective} blocked ${blockedURI}`);
});

// hls.js assigns its class to this global; the page gets a subclass that also reports every error.
let ReportingHls;
Object.defineProperty(globalThis, "Hls", {
  get: () => ReportingHls,
  set(Hls) {
    ReportingHls = class extends Hls {
      constructor(config) {
        super(config);
        this.on(Hls.Events.ERROR, (_, { details, fatal, error }) => {
          // This is how hls.js announces that it has cancelled a request of its own, as a seek makes it do.
          const cancelled = details === Hls.ErrorDetails.INTERNAL_ABORTED;
          const waitsForSwitch = details === Hls.ErrorDetails.BUFFER_STALLED_ERROR && switching;
          if (fatal || !(cancelled || waitsForSwitch)) reportProblem(`hls.js ${details}: ${error.message}`);
        });
      }
    };
  },
});
