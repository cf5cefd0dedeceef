// Polls the server, one request at a time.

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Runs `refresh` at once, and again at intervals while the page is visible, until `signal` aborts.
 * @param {{everyMs: number, signal: AbortSignal, refresh: () => Promise<void>, failed: (why: string) => void}} job
 */
export async function poll({ everyMs, signal, refresh, failed }) {
  while (!signal.aborted) {
    await refresh().catch((error) => {
      if (!signal.aborted) failed(error.message);
    });
    await sleep(everyMs);
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
    }
  }
}
