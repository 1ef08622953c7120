// One model's misfit over time, in units of ε, with a mark at each rebuild.

import { ages, grid, nothing, scale, ticks } from "./axes.js";
import { $, fill, svg } from "./dom.js";
import { duration, number, plural } from "./format.js";

const CEILING = 4; // Higher misfits are drawn at the top, so that ε stays in sight.
const REASONS = {
  first: "there was none",
  drift: "the misfit passed ε, perhaps between two samples of this line, or a review found clusters changed",
  size: "the points doubled or halved",
  vanished: "a cluster lost its points",
  merge: "two trees joined",
  settings: "the settings or the scale changed",
  refresh: "the last had grown old",
  request: "someone asked",
};

export function drawMisfit({ status, history }, monitor, period) {
  const chart = $("misfit");
  const { misfits, rebuilds } = history[monitor];
  if (!misfits.length) {
    fill($("reasons"));
    fill($("misfit-note"), "The first model is built once there are points.");
    return nothing(chart, "No model yet");
  }

  const span = Math.min(period, Math.max(60, history.uptime));
  const highest = Math.max(...misfits.map(([, misfit]) => misfit));
  const top = Math.min(Math.max(1.25, 1.08 * highest), CEILING);
  const { width, height } = chart.getBoundingClientRect();
  const box = { left: 42, right: width - 14, top: 18, bottom: height - 20 };
  const [time, level] = [scale([-span, 0], box.left, box.right), scale([0, top], box.bottom, box.top)];
  const x = (age) => time(-Math.min(age, span)).toFixed(1);
  const y = (misfit) => level(Math.min(misfit, top)).toFixed(1);

  // A misfit holds until the next one.
  const steps = misfits.map(([age, misfit], at) => `${at ? "H" : "M"}${x(age)}${at ? "V" : " "}${y(misfit)}`);
  const line = `${steps.join("")}H${box.right}`;
  // A model can be due for reasons that the line does not show, so the marks stand above the chart.
  const mark = ([age, version, reason]) =>
    svg(
      "g",
      { class: "rebuild" },
      svg("title", {}, `Version ${version} (${reason}): ${REASONS[reason]}`),
      svg("line", { x1: x(age), x2: x(age), y1: 6, y2: box.bottom }),
      svg("circle", { cx: x(age), cy: 6, r: 4 }),
    );
  const across = ages(span, width);
  const up = ticks([0, top], height / 40, (value) => (value ? `${value === 1 ? "" : +value.toFixed(2)} ε` : "0"));
  fill(
    chart,
    grid(box, time, across, level, up),
    svg("path", { class: "area", d: `${line}V${box.bottom}H${x(misfits[0][0])}z` }),
    svg("line", { class: "limit", x1: box.left, x2: box.right, y1: y(1), y2: y(1) }),
    svg("path", { class: "line", d: line }),
    svg("g", {}, rebuilds.map(mark)),
  );

  const whose = status.parent === null ? "How far off the model is" : "What this peer has not yet told its parent";
  const epsilon = `ε, the error that the model is allowed: ${number(status[monitor].epsilon)} in scaled units`;
  fill($("misfit-note"), `${whose}, against ${epsilon}.`);
  const why = [...Map.groupBy(rebuilds, ([, , reason]) => reason)].map(
    ([reason, { length }]) => `${length} × ${reason} (${REASONS[reason]})`,
  );
  const marks = `Dots mark ${plural(rebuilds.length, "new model")} in ${duration(span)}`;
  fill($("reasons"), why.length ? `${marks}: ${why.join("; ")}.` : `${marks}.`);
}
