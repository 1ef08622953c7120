// This peer's points or micro-clusters, with the network's centroids over them.

import { grid, nothing, scale, text, ticks } from "./axes.js";
import { $, fill, hue, svg } from "./dom.js";
import { count, number, plural } from "./format.js";

const CHARACTER = 6.5; // Pixels, in a tick's label.
const MINOR_SHARE = 0.05; // Of an even share. A centroid with less may stand for wild readings.
const DRAGGED = 1e4; // A mean that is this many times the points' extent away has been dragged there by one.

// The lowest and the highest of the values that are not wild. Wild ones would squeeze the rest into a dot.
function tame(values) {
  const sorted = Float64Array.from(values).sort();
  const trim = Math.floor(sorted.length / 100);
  const [low, high] = [sorted[trim], sorted.at(-1 - trim)];
  const kept = high > low ? sorted.filter((value) => Math.max(low - value, value - high) <= 2 * (high - low)) : sorted;
  return kept.length ? [kept[0], kept.at(-1)] : [];
}

// The frame holds the tame points, and the centres however far they are: other peers' points may lie there.
function extent(values, centers, isMean) {
  const ends = tame(values);
  const dragged = (center) => isMean && Math.abs(center - ends[0]) > DRAGGED * (ends[1] - ends[0] || Infinity);
  const held = [...ends, ...centers.filter((center) => !dragged(center))];
  const [low, high] = [Math.min(...held), Math.max(...held)];
  const margin = Math.max((high - low) * 0.07, Math.abs(low) * 1e-13) || 1;
  return [low - margin, high + margin];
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
  const centroids = status.kmeans?.centroids ?? (status.mean.center ? [{ center: status.mean.center, share: 1 }] : []);
  const loading = plot.weights && microclusters === "loading";
  const doors = [status.addresses.ingest, "POST /points"].filter(Boolean);
  const why = loading
    ? "Points wait for the micro-cluster kernels to compile."
    : `This peer holds no points. Send some to ${doors.join(" or ")}.`;
  if (!plot.points.length && !centroids.length) {
    fill($("scatter-note"), why);
    return nothing(chart, "Nothing to draw yet");
  }

  // With one field there is no second axis, and the golden ratio spreads the points evenly over the height.
  const points = flat ? plot.points.map(([x], at) => [x, (at * 0.618034) % 1]) : plot.points;
  const place = ({ center }) =>
    plot.axes.map((axis, at) => (flat && at ? 0.5 : axis.reduce((sum, weight, i) => sum + weight * center[i], 0)));
  const major = (clusters) => clusters.filter(({ share }) => share >= MINOR_SHARE / clusters.length);
  const centers = [...major(centroids), ...major(groups)].map(place);
  const along = (rows, axis) => rows.map((row) => row[axis]);
  frame = [0, 1].map((axis) => steady(frame[axis], extent(along(points, axis), along(centers, axis), !status.kmeans)));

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
  const marker = (kind, shape, label, cluster, rise = 0) =>
    inside(place(cluster)) &&
    svg("g", { class: kind, transform: `translate(${at(place(cluster))})` }, shape, text(0, -rise, "middle", label));

  fill(
    chart,
    grid(box, x, across, y, up),
    text((left + box.right) / 2, height - 7, "middle", titles[0]),
    !flat && text(-box.bottom / 2, 7, "middle", titles[1], { transform: "rotate(-90)" }),
    svg("g", {}, plot.weights ? shown.map(micro) : [...Map.groupBy(shown, (row) => hue(plot.ids?.[row]))].map(cloud)),
    groups.map((each) => marker("group", svg("path", { d: "M0-19 19 0 0 19-19 0z" }), each.id, each, 26)),
    centroids.map((each) => marker(`centroid all ${hue(each.id)}`, svg("circle", { r: 10 }), each.id ?? "μ", each)),
  );

  const hidden = points.length - shown.length;
  const beyond = [...centroids, ...groups].filter((each) => !inside(place(each))).length;
  const drawn = plot.weights
    ? `${plural(points.length, "micro-cluster")}, sized by weight.`
    : `${count(points.length)} of ${plural(status.window.points, "point")} in the window.`;
  const notes = [
    points.length ? drawn : why,
    hidden && `Far outside the frame: ${count(hidden)}.`,
    beyond && `Centres far outside the frame: ${count(beyond)}.`,
    centroids.map(place).some(inside) &&
      (status.kmeans ? "Rings are the whole network's centroids." : "μ is the whole network's mean."),
    groups.length && "Diamonds are the clusters that you asked for.",
    flat && "Height means nothing.",
  ];
  fill($("scatter-note"), notes.filter(Boolean).join(" "));
}
