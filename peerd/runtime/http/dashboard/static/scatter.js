// This peer's points or micro-clusters, with the network's centroids over them.

import { grid, nothing, scale, text, ticks } from "./axes.js";
import { $, fill, hue, svg } from "./dom.js";
import { count, number, plural } from "./format.js";

const CHARACTER = 6.5; // Pixels, in a tick's label.

// The frame holds every value but wild ones, which would squeeze the rest into a dot.
function extent(values) {
  const sorted = Float64Array.from(values).sort();
  const trim = Math.floor(sorted.length / 100);
  const [low, high] = [sorted[trim], sorted.at(-1 - trim)];
  const tame = high > low ? sorted.filter((value) => Math.max(low - value, value - high) <= 2 * (high - low)) : sorted;
  const margin = Math.max((tame.at(-1) - tame[0]) * 0.06, Math.abs(low) * 1e-13) || 1;
  return [tame[0] - margin, tame.at(-1) + margin];
}

// An extent holds still until the data has left it, or has shrunk well inside it.
function steady(old, [low, high]) {
  const slack = (high - low) * 0.04;
  return old && old[0] <= low + slack && old[1] >= high - slack && old[1] - old[0] < 1.3 * (high - low)
    ? old
    : [low, high];
}

let frame = [];

export function drawScatter({ status, plot, microclusters }, titles, groups) {
  const chart = $("scatter");
  const flat = status.fields.length === 1;
  if (!plot.points.length) {
    const loading = plot.weights && microclusters === "loading";
    nothing(chart, loading ? "Compiling the micro-cluster kernels…" : "This peer holds no points");
    const doors = [status.addresses.ingest, "POST /points"].filter(Boolean);
    return fill(
      $("scatter-note"),
      loading ? "Points wait for them in a queue." : `Send some to ${doors.join(" or ")}.`,
    );
  }

  // With one field there is no second axis, and the golden ratio spreads the points evenly over the height.
  const points = flat ? plot.points.map(([x], at) => [x, (at * 0.618034) % 1]) : plot.points;
  const place = ({ center }) =>
    plot.axes.map((axis, at) => (flat && at ? 0.5 : axis.reduce((sum, weight, i) => sum + weight * center[i], 0)));
  const centroids = status.kmeans?.centroids ?? (status.mean.center ? [{ center: status.mean.center }] : []);
  const everything = [...points, ...[...centroids, ...groups].map(place)];
  frame = [0, 1].map((axis) => steady(frame[axis], extent(everything.map((point) => point[axis]))));

  const { width, height } = chart.getBoundingClientRect();
  const up = flat ? [] : ticks(frame[1], height / 55, number);
  const left = flat ? 12 : 30 + CHARACTER * Math.max(...up.map(({ label }) => label.length));
  const box = { left, right: width - 12, top: 6, bottom: height - 38 };
  const labelWidth = CHARACTER * number(frame[0][1], (frame[0][1] - frame[0][0]) / 10).length;
  const across = ticks(frame[0], (box.right - left) / (labelWidth + 40), number);
  const [x, y] = [scale(frame[0], left, box.right), scale(frame[1], box.bottom, box.top)];
  const inside = (point) => point.every((value, axis) => value >= frame[axis][0] && value <= frame[axis][1]);
  const at = (point) => `${x(point[0]).toFixed(1)} ${y(point[1]).toFixed(1)}`;

  const shown = [...points.keys()].filter((row) => inside(points[row]));
  const heaviest = Math.max(...(plot.weights ?? []));
  const micro = (row) => {
    const r = 1.5 + 9 * Math.sqrt(plot.weights[row] / heaviest);
    return svg("circle", { class: `micro ${hue(plot.ids?.[row])}`, transform: `translate(${at(points[row])})`, r });
  };
  const cloud = ([colour, rows]) =>
    svg("path", { class: `points ${colour}`, d: rows.map((row) => `M${at(points[row])}h0`).join("") });
  const marker = (kind, shape, label, cluster) =>
    inside(place(cluster)) &&
    svg("g", { class: kind, transform: `translate(${at(place(cluster))})` }, shape, text(0, 0, "middle", label));

  fill(
    chart,
    grid(box, x, across, y, up),
    text((left + box.right) / 2, height - 7, "middle", titles[0]),
    !flat && text(-box.bottom / 2, 7, "middle", titles[1], { transform: "rotate(-90)" }),
    svg("g", {}, plot.weights ? shown.map(micro) : [...Map.groupBy(shown, (row) => hue(plot.ids?.[row]))].map(cloud)),
    centroids.map((each) => marker(`centroid all ${hue(each.id)}`, svg("circle", { r: 10 }), each.id ?? "μ", each)),
    groups.map((each) => marker("group", svg("path", { d: "M0-12 12 0 0 12-12 0z" }), each.id, each)),
  );

  const hidden = points.length - shown.length;
  const notes = [
    plot.weights
      ? `${plural(points.length, "micro-cluster")}, sized by weight.`
      : `${count(points.length)} of ${plural(status.window.points, "point")} in the window.`,
    hidden && `Far outside the frame: ${count(hidden)}.`,
    centroids.map(place).some(inside) &&
      (status.kmeans ? "Rings are the whole network's centroids." : "μ is the whole network's mean."),
    groups.length && "Diamonds are the clusters that you asked for.",
    flat && "Height means nothing.",
  ];
  fill($("scatter-note"), notes.filter(Boolean).join(" "));
}
