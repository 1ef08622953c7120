// The drift score and the clusters' shares over time, back through the history.

import { ages, grid, nothing, scale, text, ticks } from "./axes.js";
import { $, fill, hue, svg } from "./dom.js";
import { number, percent } from "./format.js";

const LEAST_SPAN = 60;
const LABEL_HEIGHT = 11;

// Each of `lines` is a class, a function that gives an entry's value, and a label. A value holds until the next.
function plot(chart, entries, span, name, lines) {
  const highest = Math.max(...lines.map(([, value]) => Math.max(...entries.map((entry) => value(entry) ?? 0))));
  const { width, height } = chart.getBoundingClientRect();
  const box = { left: 50, right: width - 34, top: 8, bottom: height - 20 };
  const range = [0, 1.1 * highest || 1];
  const [x, y] = [scale([-span, 0], box.left, box.right), scale(range, box.bottom, box.top)];
  const path = (value) => {
    const steps = entries.map((entry, at) => {
      if ((value(entry) ?? null) === null) return "";
      const [from, to] = [entry, entries[at + 1]].map((each) => x(-Math.min(each?.age ?? 0, span)).toFixed(1));
      const joined = at && (value(entries[at - 1]) ?? null) !== null;
      return `${joined ? "L" : "M"}${from} ${y(value(entry)).toFixed(1)}H${to}`;
    });
    return steps.join("");
  };
  const taken = [];
  const label = ([, value, words]) => {
    const level = y(value(entries.at(-1)) ?? NaN);
    if (Number.isNaN(level) || taken.some((other) => Math.abs(other - level) < LABEL_HEIGHT)) return null;
    taken.push(level);
    return text(box.right + 5, level, "start", words);
  };
  fill(
    chart,
    grid(box, x, ages(span, width), y, ticks(range, height / 35, name)),
    lines.map(([kind, value]) => svg("path", { class: kind, d: path(value) })),
    lines.map(label),
  );
}

export const clustersIn = (scores) => [...new Set(scores.flatMap(({ shares }) => Object.keys(shares)).map(Number))];

export function drawTrend({ now, drift }, scores, period) {
  const known = scores.filter(({ score, shares }) => score !== null || Object.keys(shares).length);
  const age = ({ time }) => Math.max(Date.parse(now) - Date.parse(time), 0) / 1000;
  const entries = scores.map((entry) => ({ ...entry, age: age(entry) }));
  const span = Math.min(period, Math.max(LEAST_SPAN, known.length && age(known[0])));
  const score = [
    ["line", (entry) => entry.score, "score"],
    ["limit", (entry) => entry.limit, "limit"],
  ];
  const shares = clustersIn(scores).map((id) => [`line ${hue(id)}`, (entry) => entry.shares[id], id]);

  if (known.some((entry) => entry.score !== null)) plot($("score"), entries, span, number, score);
  else nothing($("score"), drift ? "No score yet" : "The score needs a baseline");
  if (shares.length) plot($("shares"), entries, span, percent, shares);
  else nothing($("shares"), "No clusters");
  fill($("trend-note"), `Below: each cluster's share, ${drift ? "by the baseline's clusters" : "by the live model"}.`);
}
