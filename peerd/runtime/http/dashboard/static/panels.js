// The parts of the page that are made of text.

import { $, bar, fill, html } from "./dom.js";
import { bytes, clock, count, duration, number, plural } from "./format.js";
import { columns, table } from "./table.js";

const IDLE_SECONDS = 600;
// From the most urgent to the least. The page shows the more urgent of the two models' states.
const STATES = { isolated: "bad", partial: "bad", stale: "warn", warming: "", rebuilding: "busy", alerting: "warn", fitting: "" };
const TROUBLE = {
  isolated: "This peer was told to join others and reaches none. For a while it keeps the models that it had.",
  stale: "Every point has passed max_age, so the models describe the past.",
  partial: "Fewer peers are connected than expected. The models cover only those.",
};
const EVENT_TONES = { model: "busy", joined: "good", baseline: "busy", refused: "bad" };

const muted = (...content) => html("span", { class: "muted" }, ...content);
const empty = (tag, message) => html(tag, { class: "empty" }, message);

function showState(state, tone) {
  $("state").className = `pill ${tone}`;
  fill($("state"), state);
}

export function drawOffline(error, answered) {
  const refused = error.cause === 401;
  const why = refused
    ? "The peer refuses this page's token. Reload, and sign in with its present token as the password."
    : `The peer does not answer (${error.message}). Trying again.`;
  fill($("offline"), why, answered && ` What you see is from ${clock(answered)}.`);
  $("offline").hidden = false;
  showState(refused ? "signed out" : "unreachable", "bad");
}

export function drawHeader({ status, cluster, history }) {
  const state = Object.keys(STATES).find((state) => [status.mean.state, status.kmeans?.state].includes(state));
  showState(state, STATES[state]);
  fill($("name"), status.name);
  fill($("place"), `Cluster ${cluster} · ${plural(status.fields.length, "field")} · up ${duration(history.uptime)}`);
  const notice = (tone, message) => message && html("p", { class: `notice ${tone}` }, message);
  fill(
    $("hints"),
    notice("bad", TROUBLE[state]),
    status.hints.map((hint) => notice("warn", hint)),
  );
}

export function drawTiles({ status }, rate) {
  const { window, ingest, threshold } = status;
  const tile = (name, value, detail, tone = "") =>
    html("div", { class: `tile ${tone}` }, muted(name), html("strong", {}, value), muted(detail));
  const model = (name, { version, reason, built_at }) =>
    tile(name, version ? `v${version}` : "—", version ? `${reason}, at ${clock(built_at)}` : "not built yet");
  const place = status.parent !== null ? `this one is under ${status.parent}` : "this one is the root";
  const last =
    window.idle_seconds < 5 ? `of ${count(window.capacity)}` : `none new for ${duration(window.idle_seconds)}`;
  const rejected = ingest.rejected ? `, ${count(ingest.rejected)} rejected` : "";
  const speed = rate === null ? "…" : rate < 10 ? +rate.toFixed(1) : count(rate);
  const verdicts = { true: ["Exceeded", "bad"], false: ["Within", "good"], null: ["Unknown", "warn"] };
  const [verdict, tone] = verdicts[threshold?.exceeded] ?? [];
  fill(
    $("tiles"),
    tile("Peers", count(status.peers), place, status.mean.state in TROUBLE ? "bad" : ""),
    tile("Points a second", speed, `${count(ingest.accepted)} accepted${rejected}`),
    tile("Points in the window", count(window.points), last, window.idle_seconds > IDLE_SECONDS ? "warn" : ""),
    status.kmeans && model("k-means model", status.kmeans),
    model("Mean model", status.mean),
    threshold && tile(`Threshold of ${threshold.threshold}`, verdict, `since ${clock(threshold.since)}`, tone),
  );
}

export function drawTraffic({ status: { traffic, parent, children }, every_point_bytes: whole }) {
  // One peer's points would cross one link, so they are set against the average link.
  const sent = traffic.wire_bytes / Math.max(children.length + (parent === null ? 0 : 1), 1);
  const row = (name, size, tone) => [
    muted(name),
    bar(size / Math.max(sent, whole, 1), tone),
    html("strong", {}, bytes(size)),
  ];
  fill($("traffic"), row("On the wire, a link", sent, "busy"), row("Sending every point", whole));
  const ratio = Math.max(sent, whole) / Math.min(sent, whole);
  $("saving").className = sent < whole ? "good" : "warn";
  fill($("saving"), sent && whole ? `${number(ratio, ratio < 10 ? 0.1 : 1)}× ${sent < whole ? "less" : "more"}` : "");
  const counts = `${plural(traffic.messages_sent, "message")} and ${plural(traffic.heartbeats_sent, "heartbeat")}`;
  fill($("traffic-note"), `${counts} sent. Both bars count TLS and TCP, both ways.`);
}

export function drawCentroids(state) {
  const { status } = state;
  const clusters = status.kmeans?.centroids ?? [];
  const mean = status.mean.center && status.mean;
  const { chosen, note } = columns(state, clusters.length ? clusters : [mean].filter(Boolean));
  const { points, peers, version, built_at: built } = status.kmeans ?? status.mean;
  fill(
    $("centroids"),
    mean || version ? table(status, chosen, clusters, { mean, coloured: true }) : empty("p", "No model yet"),
  );
  const origin = `from ${plural(points, "point")} at ${plural(peers, "peer")}`;
  fill($("centroids-note"), version ? `Built at ${clock(built)}, ${origin}. ${note}` : "");
}

export function drawClusters(state, { centroids, peers, weight, horizon }) {
  const { status } = state;
  const { chosen, note } = columns(state, centroids);
  fill($("clusters"), centroids.length ? table(status, chosen, centroids) : empty("p", "No points in that period"));
  const what = horizon === null ? `a faded weight of ${plural(weight, "point")}` : plural(weight, "point");
  fill(
    $("clusters-note"),
    `${count(peers)} of ${plural(status.peers, "peer")} took part at ${clock(Date.now())}, with ${what}. ${note}`,
  );
}

export function drawTree(status, peers) {
  const items = new Map();
  for (const { id, name, parent, address, ...then } of peers) {
    const own = name === status.name && parent === status.parent;
    const { points, idle_seconds: idle } = own ? status.window : then;
    const tone = !points ? "" : idle > IDLE_SECONDS ? "warn" : "good";
    const line = html(
      "div",
      { class: `peer ${tone}`, title: address ?? "" },
      html("span", { class: "dot" }),
      html("bdi", {}, name),
      own && html("span", { class: "tag busy" }, "this peer"),
      muted(plural(points, "point"), points && idle >= 60 ? ` · idle ${duration(idle)}` : ""),
    );
    items.set(id, html("li", {}, line, html("ul")));
  }
  const top = html("ul");
  for (const { id, parent_id } of peers) (items.get(parent_id)?.lastChild ?? top).append(items.get(id));
  fill($("tree"), top);
}

export function drawEvents({ events }) {
  const tone = ({ type, exceeded, drifting, state }) =>
    EVENT_TONES[type] ?? { true: "bad", false: "good", usual: "good" }[exceeded ?? drifting ?? state] ?? "warn";
  const item = ({ time, type, message, ...details }) =>
    html(
      "li",
      {},
      html("time", { class: "muted", datetime: time }, clock(time)),
      html("span", { class: `tag ${tone({ type, ...details })}` }, type),
      html("span", {}, message),
    );
  fill($("events"), events.length ? events.toReversed().map(item) : empty("li", "Nothing has happened yet"));
}
