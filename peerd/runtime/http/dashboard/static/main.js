// Polls the peer while the page can be seen, and hands each answer to the panels.

import { offerFields, watchChoices } from "./choices.js";
import { $, assignHues, fill } from "./dom.js";
import { clock } from "./format.js";
import { drawMisfit } from "./misfit.js";
import * as panels from "./panels.js";
import { ask, PATIENCE_MS, seldom, WAVE_MS } from "./peer.js";
import { drawScatter } from "./scatter.js";
import { drawSites, LISTED } from "./sites.js";
import { clustersIn, drawTrend } from "./trend.js";
import { drawVerdict } from "./verdict.js";

const POLL_MS = 1000;
const SIGN_IN_MS = 30_000; // Each refused poll makes the browser ask for the token.
const RATE_POLLS = 6;
const COUNT_STEP = 1.05; // A count of points is news when it has changed by this factor.

let state = null;
let titles = [];
let groups = [];
let counts = []; // [uptime, points accepted] at the latest polls.
let scores = [];
let tree = [];
let sites = { sites: [] };
let wake = () => {};

const roughly = (points) => Math.round(Math.log1p(points) / Math.log(COUNT_STEP));

// The tree and the sites cost a message each way on every link, so they are asked for when something has changed.
const refreshTree = seldom(
  2000,
  60_000,
  async () => {
    tree = (await ask("tree", {}, WAVE_MS)).peers;
    fill($("tree-note"), `As of ${clock(Date.now())}`);
    panels.drawTree(state.status, tree);
  },
  (error) => fill($("tree-note"), `Out of date: ${error.message}`),
);

const refreshSites = seldom(
  5000,
  Infinity,
  async () => {
    sites = { ...(await ask("sites", { top: LISTED }, WAVE_MS)), at: Date.now() };
    drawSites(state, sites);
  },
  (error) => (sites.error = `Out of date: ${error.message}.`),
);

const refreshScores = seldom(2000, 10_000, async () => {
  ({ scores } = await ask("dashboard/scores", { span: $("period").value }));
  drawCharts();
});

function refreshOthers(forced) {
  const { status, drift, troubles, departures } = state;
  const { name, peers, root, parent, children, mean, window } = status;
  // A tree whose own counts have just changed is asked again, until they hold still.
  const held = [window.points, mean.points, tree.reduce((sum, { points }) => sum + points, 0)].map(roughly);
  refreshTree([name, peers, root, parent, children, held]);
  const news = [mean.version, drift?.since, drift?.score, troubles, departures];
  refreshSites([name, peers, held, news], forced === "sites");
  refreshScores([$("period").value, drift?.score, status.kmeans?.version, scores.length], forced === "period");
}

async function refresh() {
  const [x, y] = [$("x").value, $("y").value];
  const query = { span: $("span").value, ...(x && { x, y }) };
  if ($("layer").value === "microclusters") query.microclusters = "";
  const before = state?.status.fields;
  state = await ask("dashboard/state", query);
  const { status, history, microclusters } = state;
  // The fields are new to the page at first, and after a restart with other settings.
  if (JSON.stringify(status.fields) !== JSON.stringify(before)) {
    offerFields(status.fields);
    groups = [];
    return refresh();
  }

  titles = x ? [status.fields[x], status.fields[y]] : ["First principal component", "Second principal component"];
  counts = [...counts.filter(([time]) => time < history.uptime), [history.uptime, status.ingest.accepted]];
  counts = counts.slice(-RATE_POLLS);
  $("y").hidden = !x || status.fields.length < 2;
  $("layer").hidden = $("clusters-card").hidden = !microclusters;
  document.body.classList.toggle("many-fields", status.fields.length > 5);
  $("monitor").hidden = !status.kmeans;

  const [[began, first], [ended, last]] = [counts[0], counts.at(-1)];
  panels.drawHeader(state);
  drawVerdict(state);
  drawSites(state, sites);
  panels.drawTiles(state, ended - began > 0.5 ? Math.max(last - first, 0) / (ended - began) : null);
  panels.drawTraffic(state);
  panels.drawTree(status, tree);
  panels.drawEvents(state);
  drawCharts();
  panels.drawCentroids(state);
  refreshOthers();
}

function drawCharts() {
  if (!titles.length) return;
  assignHues([...(state.status.kmeans?.centroids.map(({ id }) => id) ?? []), ...clustersIn(scores)]);
  drawScatter(state, titles, groups);
  drawMisfit(state, state.status.kmeans ? $("monitor").value : "mean", Number($("span").value));
  drawTrend(state, scores, Number($("period").value));
}

// Keeps a button pressed while its work lasts, and shows a failure in `note`.
async function press(button, note, work) {
  button.disabled = true;
  try {
    await work();
  } catch (error) {
    fill(note, error.message);
  }
  button.disabled = false;
}

function clearClusters() {
  groups = [];
  $("clear").hidden = true;
  fill($("clusters"));
  fill($("clusters-note"), "Groups every peer's micro-clusters. The running model stays as it is.");
  drawCharts();
}

function askForClusters(event) {
  event.preventDefault();
  clearClusters();
  press(event.submitter, $("clusters-note"), async () => {
    const answer = await ask("clusters", new FormData(event.target), WAVE_MS);
    [groups, $("clear").hidden] = [answer.centroids, false];
    panels.drawClusters(state, answer);
    drawCharts();
  });
}

function makeBaseline() {
  if (state.drift && !confirm("Replace the baseline at every peer with one of the present windows?")) return;
  fill($("baseline-note"));
  press($("baseline"), $("baseline-note"), async () => {
    await ask("baseline", {}, WAVE_MS, "POST");
    wake();
  });
}

async function poll() {
  let answered = null;
  for (;;) {
    const began = performance.now();
    const woken = new Promise((resolve) => (wake = resolve));
    let least = POLL_MS;
    try {
      if (!document.hidden) {
        await refresh();
        [answered, $("offline").hidden] = [Date.now(), true];
      }
    } catch (error) {
      panels.drawOffline(error, answered);
      if (error.cause === 401) least = SIGN_IN_MS;
      if (error.cause === 400) $("x").value = ""; // It has come back with fewer fields.
    }
    // A peer that is slow to answer is asked less often.
    const pause = Math.max(least, Math.min(3 * (performance.now() - began), PATIENCE_MS));
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
  }
}

watchChoices((id) => (id === "period" && state ? refreshOthers(id) : wake()));
document.addEventListener("visibilitychange", () => wake());
$("ask").addEventListener("submit", askForClusters);
$("clear").addEventListener("click", clearClusters);
$("baseline").addEventListener("click", makeBaseline);
$("measure").addEventListener("click", () => state && refreshOthers("sites"));
new ResizeObserver(drawCharts).observe($("scatter").parentNode);
clearClusters();
poll();
