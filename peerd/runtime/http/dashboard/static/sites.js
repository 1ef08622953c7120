// The sites that stand out most. Their states are current, and other peers' figures as they were when last asked for.

import { $, fill, html } from "./dom.js";
import { clock, count, duration, number, signed } from "./format.js";

export const LISTED = 20;
const IDLE_SECONDS = 60;
const TONES = { usual: "", "stands out": "busy", unusual: "bad" };

const identity = ({ peer, label }) => JSON.stringify([peer, label]);

function ranked({ drift, own_sites: own, troubles }, asked) {
  // With no baseline a site is only held against the others, and healthy sites differ too.
  const calm = (site) => ({ ...site, state: !drift && site.state === "unusual" ? "stands out" : "usual" });
  const sites = new Map([...asked, ...own].map((site) => [identity(site), calm(site)]));
  for (const site of troubles) sites.set(identity(site), { ...sites.get(identity(site)), ...site, trouble: true });
  const order = (a, b) => Boolean(b.trouble) - Boolean(a.trouble) || (b.score ?? 1) - (a.score ?? 1);
  return [...sites.values()].sort(order).slice(0, LISTED);
}

function rejections({ rejected, rejected_by_reason: reasons = {} }) {
  if (!rejected) return "";
  const lines = Object.entries(reasons).sort((a, b) => b[1] - a[1]);
  const line = ([reason, times]) => html("div", {}, `${count(times)} × ${reason}`);
  return lines.length ? lines.map(line) : count(rejected);
}

function row(site) {
  const [furthest] = site.fields ?? [];
  const place = site.label !== null && html("span", { class: "muted" }, ` at ${site.peer}`);
  const idle = site.idle_seconds >= IDLE_SECONDS ? `, idle ${duration(site.idle_seconds)}` : "";
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, html("bdi", {}, site.label ?? site.peer), place),
    html("td", {}, html("span", { class: `tag ${TONES[site.state] ?? "warn"}` }, site.state)),
    html("td", {}, site.points ? number(site.score, site.score < 10 ? 0.01 : 1) : ""),
    html("td", { class: "words" }, furthest && `${furthest.name} ${signed(furthest.by)}`),
    html("td", { class: "muted" }, "points" in site && count(site.points) + idle),
    html("td", { class: "words wrapped" }, rejections(site)),
  );
}

export function drawSites(state, asked) {
  const sites = ranked(state, asked.sites).filter((site) => site.points || site.rejected || site.trouble);
  const head = (name) => html("th", { class: ["Furthest off", "Rejected"].includes(name) ? "words" : "" }, name);
  const heads = ["Site", "State", "Score", "Furthest off", "Points", "Rejected"].map(head);
  const table = html("table", {}, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, sites.map(row)));
  fill($("sites"), sites.length ? table : html("p", { class: "empty" }, "No site has sent points yet"));
  const against = state.drift ? "A score of 1 is unusual." : "With no baseline, each is held against the others.";
  fill($("sites-note"), `${against} ${asked.error ?? (asked.at ? `Measured at ${clock(asked.at)}.` : "")}`);
}
