// What the charts share: scales, round ticks, and the grid.

import { fill, svg } from "./dom.js";

export const scale =
  ([low, high], from, to) =>
  (value) =>
    from + ((value - low) / (high - low)) * (to - from);

// About `wanted` round values, each with the label that `name(value, step)` gives.
export function ticks([low, high], wanted, name, steps) {
  const rough = (high - low) / Math.max(wanted, 2);
  steps ??= [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough)));
  const step = steps.find((step) => step >= rough) ?? steps.at(-1);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
  return values.map((value) => ({ value, label: name(value, step) }));
}

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
const SECONDS = [10, 15, 30, 60, 120, 300, 600, 900, 1800, ...[1, 2, 3, 6, 12].map((hours) => hours * 3600)];

// Ticks for the last `span` seconds.
export function ages(span, width) {
  const name = (time, step) => {
    const [size, unit] = UNITS.find(([size]) => step >= size);
    return time ? `−${-time / size} ${unit}` : "now";
  };
  const days = [1, 2, 7, 14, 30, 90, 365, 3650].map((days) => days * 86400);
  return ticks([-span, 0], width / 80, name, [...SECONDS, ...days]);
}

export const text = (x, y, anchor, label, attributes = {}) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "central", ...attributes }, label);

export function grid({ left, right, top, bottom }, x, across, y, up) {
  const line = (x1, y1, x2, y2) => svg("line", { class: "grid", x1, y1, x2, y2 });
  return svg(
    "g",
    {},
    across.map(({ value }) => line(x(value), top, x(value), bottom)),
    across.map(({ value, label }) => text(x(value), bottom + 12, "middle", label)),
    up.map(({ value }) => line(left, y(value), right, y(value))),
    up.map(({ value, label }) => text(left - 8, y(value), "end", label)),
  );
}

export const nothing = (chart, message) => fill(chart, text("50%", "50%", "middle", message, { class: "empty" }));
