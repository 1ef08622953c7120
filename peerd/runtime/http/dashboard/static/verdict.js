// The answer that the page opens on: whether the data is steady, and if not, where it has changed.

import { $, fill, html } from "./dom.js";
import { clock, count, duration, number, percent, plural } from "./format.js";

const NAMED_FIELDS_UP_TO = 64;
const APART = 4;
const NAMED = 3;
const GONE_MS = 3_600_000; // A peer that left longer ago was probably meant to.
const SHARE_STEP = 0.01;
const TROUBLES = { unusual: "unusual", rejecting: "sending bad records", silent: "silent", gone: "gone" };

const siteName = ({ peer, label }) => (label === null ? peer : `${label} at ${peer}`);

function ofDrift({ drift, status }) {
  if (!drift) {
    const detail = "Make one while the data is as it should be, and this page will say when it drifts, and where.";
    return { tone: "", title: "No baseline yet", detail, calm: true };
  }
  const { drifting, since, score, limit, age_seconds: age, baseline } = drift;
  const against = `the baseline of ${clock(baseline.made_at)}`;
  if (drifting === null) {
    const detail = `There are too few points, or too few peers, to hold against ${against}.`;
    return { tone: "warn", title: "Drift cannot be judged", detail, calm: true };
  }
  const figures = `Score ${number(score)}, limit ${number(limit)}`;
  const measured = `${figures}, measured ${duration(age)} ago against ${against}.`;
  if (!drifting) return { tone: "good", title: `Steady since ${clock(since)}`, detail: measured, calm: true };

  // Among a vector's many fields some always lead, so only those that stand apart from the others are named.
  const bar = status.fields.length > NAMED_FIELDS_UP_TO ? Math.max(limit, APART * drift.fields[NAMED].score) : limit;
  const fields = drift.fields.filter((field) => field.score > bar).slice(0, NAMED);
  const clusters = drift.clusters
    .filter(({ share, baseline_share: before }) => Math.abs(share - before) >= SHARE_STEP)
    .slice(0, NAMED)
    .map(({ id, share, baseline_share: before }) => `cluster ${id} from ${percent(before)} to ${percent(share)}`);
  const detail = [
    fields.length && `Changed most: ${fields.map(({ name }) => name).join(", ")}.`,
    clusters.length && `Shares: ${clusters.join(", ")}.`,
    drift.novel_share >= 2 * SHARE_STEP && `${percent(drift.novel_share)} of the points are novel.`,
    measured,
  ];
  return { tone: "bad", title: `Drifting since ${clock(since)}`, detail: detail.filter(Boolean).join(" ") };
}

function ofThreshold({ status: { threshold } }) {
  if (!threshold?.exceeded) return null;
  const now = threshold.distance === null ? "" : ` It is now about ${number(threshold.distance)} away.`;
  const far = `the mean has been over ${threshold.threshold} from the reference`;
  const detail = `Since ${clock(threshold.since)} ${far}.${now}`;
  return { tone: "bad", title: "Threshold exceeded", detail };
}

function ofSites({ troubles, troubled }) {
  if (!troubled) return null;
  const verdict = (site, verb) => `Site ${siteName(site)} ${verb} ${TROUBLES[site.state]}`;
  const fault = ({ field }) => (field === null ? "" : ` in ${field}`);
  const sentence = (site) => `${verdict(site, "has been")}${fault(site)} since ${clock(site.since)}.`;
  const more = troubled > NAMED ? ` And ${count(troubled - NAMED)} more.` : "";
  const title = troubled > 1 ? `${count(troubled)} sites need a look` : verdict(troubles[0], "is");
  return { tone: "warn", title, detail: troubles.slice(0, NAMED).map(sentence).join(" ") + more };
}

function ofPeers({ departures, now }) {
  const gone = departures.filter(({ since }) => Date.parse(now) - Date.parse(since) < GONE_MS);
  if (!gone.length) return null;
  const detail = gone.slice(-NAMED).map(({ peer, since }) => `${peer} left the tree at ${clock(since)}.`);
  return { tone: "warn", title: `${plural(gone.length, "peer")} gone`, detail: detail.join(" ") };
}

export function drawVerdict(state) {
  const findings = [ofDrift, ofThreshold, ofSites, ofPeers].map((find) => find(state)).filter(Boolean);
  const troubles = findings.filter(({ calm }) => !calm);
  const leading = troubles.length ? troubles : findings;
  const headline = leading.map(({ title }) => title).join(" · ");
  document.title = `${headline} · ${state.status.name} · peerd`;
  $("verdict").className = leading[0].tone;
  fill($("headline"), headline);
  const details = [...new Set([...leading, ...findings])].map(({ detail }) => html("p", {}, detail));
  fill($("findings"), details);
  $("baseline").classList.toggle("quiet", Boolean(state.drift));
  fill($("baseline"), state.drift ? "Make a new baseline" : "Make a baseline");
}
