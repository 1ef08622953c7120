// Asking the peer.

export const PATIENCE_MS = 5000;
export const WAVE_MS = 90_000;

export async function ask(path, query = {}, patience = PATIENCE_MS, method = "GET") {
  // The page's own address may hold the token, and fetch refuses such addresses.
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, { method, signal: AbortSignal.timeout(patience) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error, { cause: response.status });
  return answer;
}

// For answers that cost more than a poll. The function that it returns runs `work` when its `key` is new, but at most
// once in `least` milliseconds, and in any case once in `most`. After a failure it runs again as for a new key.
export function seldom(least, most, work, failed = () => {}) {
  let [last, began, busy] = [null, -Infinity, false];
  return async (key, now = false) => {
    const waited = performance.now() - began;
    if (busy || (!now && waited < (JSON.stringify(key) === last ? most : least))) return;
    [last, began, busy] = [JSON.stringify(key), performance.now(), true];
    try {
      await work();
    } catch (error) {
      last = null;
      failed(error);
    }
    busy = false;
  };
}
