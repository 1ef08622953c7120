// One model's misfit over time, in units of ε, with a mark at each rebuild.

import { grid, nothing, scale, ticks } from "./axes.js";
import { $, fill, svg } from "./dom.js";
import { duration, number, plural } from "./format.js";

const CEILING = 4; // Higher misfits are drawn at the top, so that ε stays in sight.
const SECONDS = [10, 15, 30, 60, 120, 300, 600, 900, 1800];

const ago = (time, step) => (!time ? "now" : step < 60 ? `−${-time} s` : `−${-time / 60} min`);

export function drawMisfit({ status, history }, monitor, period) {
  const chart = $("misfit");
  const { misfits, rebuilds } = history[monitor];
  if (!misfits.length) {
    fill($("misfit-note"), "The first model is built once there are points.");
    return nothing(chart, "No model yet");
  }

  const span = Math.min(period, Math.max(60, history.uptime));
  const highest = Math.max(...misfits.map(([, misfit]) => misfit), ...rebuilds.map((rebuild) => rebuild[3]));
  const top = Math.min(Math.max(1.25, 1.08 * highest), CEILING);
  const { width, height } = chart.getBoundingClientRect();
  const box = { left: 42, right: width - 14, top: 8, bottom: height - 20 };
  const [time, level] = [scale([-span, 0], box.left, box.right), scale([0, top], box.bottom, box.top)];
  const x = (age) => time(-Math.min(age, span)).toFixed(1);
  const y = (misfit) => level(Math.min(misfit, top)).toFixed(1);

  // A misfit holds until the next one.
  const steps = misfits.map(([age, misfit], at) => `${at ? "H" : "M"}${x(age)}${at ? "V" : " "}${y(misfit)}`);
  const line = `${steps.join("")}H${box.right}`;
  const mark = ([age, version, reason, misfit]) =>
    svg(
      "g",
      { class: "rebuild" },
      svg("title", {}, `Version ${version} (${reason})`, misfit && `: the last was ${number(misfit)} ε off`),
      svg("line", { x1: x(age), x2: x(age), y1: box.top, y2: box.bottom }),
      svg("circle", { cx: x(age), cy: y(misfit ?? 0), r: 4 }),
    );
  const across = ticks([-span, 0], width / 80, ago, SECONDS);
  const up = ticks([0, top], height / 40, (value) => (value ? `${value === 1 ? "" : +value.toFixed(2)} ε` : "0"));
  fill(
    chart,
    grid(box, time, across, level, up),
    svg("path", { class: "area", d: `${line}V${box.bottom}H${x(misfits[0][0])}z` }),
    svg("line", { class: "limit", x1: box.left, x2: box.right, y1: y(1), y2: y(1) }),
    svg("path", { class: "line", d: line }),
    svg("g", {}, rebuilds.map(mark)),
  );

  const whose =
    status.parent === null ? "The whole tree's misfit." : "The drift that this peer withholds from its parent.";
  const marks = `${plural(rebuilds.length, "new model")} in ${duration(span)}`;
  fill($("misfit-note"), `${whose} ε is ${number(status[monitor].epsilon)}. Dots: ${marks}.`);
}
