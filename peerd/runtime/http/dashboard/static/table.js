// Clusters as a table, in the user's units.

import { bar, html, hue } from "./dom.js";
import { count, number } from "./format.js";

const COLUMNS = 16;
const MOVED_COLUMNS = 3;

// Every field or, of very many, those along which the clusters lie furthest apart and those that have moved most.
export function columns({ status: { fields, scale }, moved }, clusters) {
  const reach = fields.map((_, at) => {
    const values = clusters.map(({ center }) => center[at] / scale[at]);
    return Math.max(...values) - Math.min(...values);
  });
  const apart = [...fields.keys()].sort((a, b) => reach[b] - reach[a]);
  const leading = clusters.length > 1 ? [...moved.slice(0, MOVED_COLUMNS), ...apart] : moved;
  const chosen = fields.length > COLUMNS ? [...new Set(leading)].slice(0, COLUMNS) : [...fields.keys()];
  const which = clusters.length > 1 ? "that have moved most, then that differ most" : "that have moved most";
  return { chosen, note: fields.length > COLUMNS ? `The ${COLUMNS} of ${count(fields.length)} fields ${which}.` : "" };
}

// `mean` adds a row for all the points. `coloured` is for the running model's clusters.
export function table({ fields, scale }, chosen, clusters, { mean, coloured } = {}) {
  const radii = [...clusters, mean]
    .map((each) => each?.radius)
    .filter(Boolean)
    .sort((a, b) => a - b);
  const grain = (radii[radii.length >> 1] ?? 0) / Math.sqrt(fields.length) / 30;
  // A field whose values are all far under the radius would read as zeros, so each keeps about three digits.
  const largest = (at) => Math.max(...[...clusters, mean].map((each) => Math.abs(each?.center[at] ?? 0)));
  const grains = new Map(chosen.map((at) => [at, Math.min(grain * scale[at], largest(at) / 100)]));
  const row = (name, colour, { center, share = 1, radius }) =>
    html(
      "tr",
      { class: colour },
      html("th", { scope: "row" }, colour && html("span", { class: "dot" }), name),
      html("td", {}, bar(share), `${(100 * share).toFixed(1)}%`),
      chosen.map((at) => html("td", { title: center[at] }, number(center[at], grains.get(at)))),
      html("td", { class: "muted" }, number(radius)),
    );
  const heads = [
    html("th", {}, "Cluster"),
    html("th", {}, "Share"),
    ...chosen.map((at) => html("th", { title: fields[at] }, fields[at])),
    html("th", { title: "The mean distance from the centre, in scaled units" }, "Radius"),
  ];
  const rows = clusters.map((each) => row(each.id, coloured ? hue(each.id) : "", each));
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, heads)),
    html("tbody", {}, rows, mean && row("Mean", "all", mean)),
  );
}
