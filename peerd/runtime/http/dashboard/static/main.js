// Polls the peer while the page can be seen, and hands each answer to the panels.

import { $, assignHues, fill, html } from "./dom.js";
import { clock } from "./format.js";
import { drawMisfit } from "./misfit.js";
import * as panels from "./panels.js";
import { drawScatter } from "./scatter.js";

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const WAVE_MS = 90_000;
const TREE_MS = 60_000; // Asking for the tree costs a message each way on every link.
const RATE_POLLS = 6;

let state = null;
let titles = [];
let groups = [];
let counts = []; // [uptime, points accepted] at the latest polls.
let tree = { key: null, asked: -Infinity, busy: false };
let wake = () => {};

async function get(path, query = {}, patience = PATIENCE_MS) {
  // The page's own address may hold the token, and fetch refuses such addresses.
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, { signal: AbortSignal.timeout(patience) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error, { cause: response.status });
  return answer;
}

// True if the fields are new to the page, as at first or after a restart with other settings.
function offerFields({ fields }) {
  if (JSON.stringify(fields) === JSON.stringify(state?.status.fields)) return false;
  const options = () => fields.map((name, at) => html("option", { value: at }, name));
  $("x").replaceChildren(...(fields.length > 2 ? [html("option", { value: "" }, "Projection")] : []), ...options());
  $("y").replaceChildren(...options());
  $("y").value = Math.min(1, fields.length - 1);
  $("x").hidden = fields.length < 2;
  groups = [];
  return true;
}

async function refresh() {
  const [x, y] = [$("x").value, $("y").value];
  const query = { span: $("span").value, ...(x && { x, y }) };
  if ($("layer").value === "microclusters") query.microclusters = "";
  const next = await get("dashboard/state", query);
  const changed = offerFields(next.status);
  state = next;
  if (changed) return refresh();

  const { status, history, microclusters } = state;
  titles = x ? [status.fields[x], status.fields[y]] : ["First principal component", "Second principal component"];
  counts = [...counts.filter(([time]) => time < history.uptime), [history.uptime, status.ingest.accepted]];
  counts = counts.slice(-RATE_POLLS);
  $("y").hidden = !x || status.fields.length < 2;
  $("layer").hidden = $("clusters-card").hidden = !microclusters;
  document.body.classList.toggle("many-fields", status.fields.length > 5);
  $("monitor").hidden = !status.kmeans;
  assignHues(status.kmeans?.centroids.map(({ id }) => id) ?? []);

  const [[began, before], [ended, after]] = [counts[0], counts.at(-1)];
  panels.drawHeader(state);
  panels.drawTiles(state, ended - began > 0.5 ? Math.max(after - before, 0) / (ended - began) : null);
  panels.drawTraffic(state);
  panels.drawCentroids(state);
  panels.drawEvents(state);
  drawCharts();
  refreshTree();
}

function drawCharts() {
  if (!titles.length) return;
  drawScatter(state, titles, groups);
  drawMisfit(state, state.status.kmeans ? $("monitor").value : "mean", Number($("span").value));
}

async function refreshTree() {
  const { name, peers, root, parent, children, mean } = state.status;
  // Points that have doubled or halved are news too.
  const key = JSON.stringify([name, peers, root, parent, children, Math.round(Math.log2(mean.points))]);
  if (tree.busy || (key === tree.key && performance.now() - tree.asked < TREE_MS)) return;
  tree = { key, asked: performance.now(), busy: true };
  try {
    const answer = await get("tree", {}, WAVE_MS);
    panels.drawTree(state.status, answer.peers);
  } catch (error) {
    tree.key = null;
    fill($("tree-note"), `Out of date: ${error.message}`);
  }
  tree.busy = false;
}

async function askForClusters(event) {
  event.preventDefault();
  const button = event.target.querySelector("button");
  button.disabled = true;
  try {
    const answer = await get("clusters", new FormData(event.target), WAVE_MS);
    groups = answer.centroids;
    panels.drawClusters(state.status, answer);
  } catch (error) {
    groups = [];
    fill($("clusters"));
    fill($("clusters-note"), error.message);
  }
  button.disabled = false;
  drawCharts();
}

async function poll() {
  let answered = null;
  for (;;) {
    const began = performance.now();
    const woken = new Promise((resolve) => (wake = resolve));
    try {
      if (!document.hidden) {
        await refresh();
        [answered, $("offline").hidden] = [Date.now(), true];
      }
    } catch (error) {
      const stale = answered ? ` What you see is from ${clock(answered)}.` : "";
      fill($("offline"), `The peer does not answer (${error.message}). Trying again.${stale}`);
      $("offline").hidden = false;
      panels.showState("unreachable", "bad");
      if (error.cause === 400) $("x").value = ""; // It has come back with fewer fields.
    }
    // A peer that is slow to answer is asked less often.
    const pause = Math.min(Math.max(POLL_MS, 3 * (performance.now() - began)), PATIENCE_MS);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
  }
}

for (const id of ["layer", "x", "y", "monitor", "span"]) $(id).addEventListener("change", () => wake());
document.addEventListener("visibilitychange", () => wake());
$("ask").addEventListener("submit", askForClusters);
new ResizeObserver(drawCharts).observe($("scatter").parentNode);
poll();
