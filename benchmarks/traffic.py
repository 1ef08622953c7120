"""Traffic at a known error, against the paper's algorithm, periodic recomputation and sending every point.

    python -m benchmarks.traffic DATA [--only beijing,steps] [--keep FOLDER]

DATA holds the folders `beijing` and `smart-building`, with a file for each site.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.tables import titled
from peerd.numerics.scales import standardize
from peerd.points.files import ReadOptions, open_files
from peerd.sim import rivals
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import GENERATED, Workload, generate, size_of

SETTINGS = {"rate": 1, "bucket": 1.0, "tau": 2.0, "refresh": 0, "k": 6}
RECORDED = {
    "beijing": ("PM2.5,PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM", 720),
    "smart-building": ("co2,humidity,light,pir,temperature", 1440),
}
STEPWISE = "paper", "steps"
PARTS = "paper", "rules", "periodic"
# The two rules with the same fit and the same rebuild. The first of these rows is peerd's own run.
RULES = {
    "rootward, overall": {},
    "symmetric, overall": {"rule": "symmetric"},
    "rootward, each": {"fit": "each"},
    "symmetric, each": {"rule": "symmetric", "fit": "each"},
}


@cache
def scenario_of(name, data, share, seed):
    """`share` of the rows that follow the first window."""
    if name not in RECORDED:
        workload = generate(name, seed, rows=round(size_of(name).rows * share))
    else:
        fields, window = RECORDED[name]
        paths = sorted((data / name).glob("*.csv*"))
        streams = [file.read() for file in open_files(paths, ReadOptions(tuple(fields.split(","))))]
        rows = window + round(share * (max(map(len, streams)) - window))
        workload = Workload([each[:rows] for each in streams], (), {"window": window, "scale": standardize(streams)})
    return Scenario.of(workload, seed=seed, **SETTINGS)


def own(scenario):
    run = replay(scenario)
    return run.summary() | {"central": rivals.central(scenario, "mean").summary()}


def paper(scenario):
    return {name: best.summary() for name, best in rivals.paper(scenario).items()}


def periodic(scenario, monitor, error, cost_ratio):
    return rivals.periodic(scenario, monitor, error, cost_ratio).summary()


def rule(scenario, label):
    return replay(scenario, **RULES[label]).summary()


def work(arguments, name, job, *details):
    """One job's result, from `--keep` if it is there. peerd's own run is never kept."""
    scenario = scenario_of(name, arguments.data, arguments.share, arguments.seed)
    digest = hashlib.sha256(repr((scenario.settings, scenario.seed, details)).encode())
    for stream in scenario.workload.streams:
        digest.update(stream.tobytes())
    kept = (
        arguments.keep and job is not own and arguments.keep / f"{name}-{job.__name__}-{digest.hexdigest()[:12]}.json"
    )
    if kept and kept.exists():
        return json.loads(kept.read_text())
    began = time.process_time()
    result = job(scenario, *details)
    print(f"{name}, {job.__name__} {details or ''}: {time.process_time() - began:.0f} s of CPU", file=sys.stderr)
    if kept:
        kept.write_text(json.dumps(result))
    return result


def measure(arguments):
    """{(data, monitor): {contender: figures}}, and the points of each data set."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:

        def start(part, name, job, *details):
            return pool.submit(work, arguments, name, job, *details) if part in ("own", *arguments.parts) else None

        owns = {name: start("own", name, own) for name in arguments.only}
        both = {(name, "paper"): start("paper", name, paper) for name in arguments.only}
        both |= {(name, label): start("rules", name, rule, label) for name in owns for label in list(RULES)[1:]}
        rows, timers = {}, {}
        for name, future in owns.items():
            run = future.result()
            for monitor in ("mean", "kmeans"):
                figures = run[monitor]
                rows[name, monitor] = {"peerd": figures, "every point": run["central"]}
                # Under the least that it is allowed, peerd's figures make no difference, so a kept run serves again.
                error = max(figures["out_of_tolerance"], rivals.LEAST_ERROR)
                ratio = max(figures.get("cost_ratio") or 0, rivals.LEAST_COST_RATIO)
                timers[name, monitor] = start("periodic", name, periodic, monitor, error, ratio)
        for (name, monitor), row in rows.items():
            row |= {label: future.result()[monitor] for (of, label), future in both.items() if of == name and future}
            if timer := timers[name, monitor]:
                row["periodic"] = timer.result()
        return rows, {name: future.result()["points"] for name, future in owns.items()}


def report(rows, points):
    def label(name, monitor):
        return [name, "mean" if monitor == "mean" else f"k = {SETTINGS['k']}"]

    def compared(title, contenders, cell):
        present = [each for each in contenders if all(each in row for row in rows.values())]
        lines = [[*label(*key), *(cell(key[0], row, each) for each in present)] for key, row in rows.items()]
        titled(title, ["Data", "Model", *present], lines)

    def factor(row, contender, measure):
        return row[contender][measure] / max(row["peerd"][measure], 1)

    def amounts(measure):
        def cell(name, row, contender):
            amount = f"{1000 * row[contender][measure] / points[name]:,.{int(measure == 'messages')}f}"
            return amount if contender == "peerd" else f"{amount} ({factor(row, contender, measure):.1f}×)"

        return cell

    def errors(name, row, contender):
        figures = row[contender]
        ratio = f", {figures['cost_ratio']:.3f}" if figures.get("cost_ratio") else ""
        failed = "" if figures.get("qualified", True) else " (no period qualified)"
        return f"{figures['out_of_tolerance']:.2%}{ratio}, {figures['rebuilds']:,}{failed}"

    def settings(name, row, contender):
        runs = (row[contender][best]["settings"] for best in ("fewest_messages", "fewest_bytes"))
        return "; for bytes, ".join(dict.fromkeys(", ".join(f"{k} {v}" for k, v in run.items()) for run in runs))

    everyone = "peerd", "paper", "periodic", "every point"
    compared("Messages per 1,000 points", everyone, amounts("messages"))
    compared("Bytes per 1,000 points", everyone, amounts("bytes"))
    compared("Bytes per 1,000 points, with heartbeats", everyone, amounts("bytes_with_heartbeats"))
    compared("Out of tolerance, cost ratio, rebuilds", everyone[:3], errors)
    compared("The rivals' best settings", everyone[1:3], settings)

    lines = []
    for contender, scope, names in (
        ("paper", "all rows", list(points)),
        ("periodic", "data that shifts in steps", STEPWISE),
        ("periodic", "the real sets", RECORDED),
    ):
        if chosen := [row for (name, _), row in rows.items() if name in names and contender in row]:
            factors = ([factor(row, contender, measure) for row in chosen] for measure in ("messages", "bytes"))
            cells = (
                f"{statistics.geometric_mean(each) if all(each) else 0:.1f}× ({min(each):.1f}×)" for each in factors
            )
            lines.append([f"{contender}, on {scope}", *cells])
    titled("Times fewer than a rival: geometric mean (and least)", ["Against", "Messages", "Bytes"], lines)

    def sides(name, row, contender):
        figures = row[contender]
        messages, size = (1000 * figures[measure] / points[name] for measure in ("messages", "bytes"))
        return f"{messages:,.1f}, {size:,.0f}, {figures['out_of_tolerance']:.2%}"

    for row in rows.values():
        row[next(iter(RULES))] = row["peerd"]
    compared("Rule and fit, with the same rebuild: messages and bytes per 1,000 points, out of tolerance", RULES, sides)


def main():
    def names(known):
        def parse(text):
            if unknown := set(chosen := [name for name in text.split(",") if name]) - set(known):
                raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(known)}")
            return chosen

        return parse

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", type=names([*GENERATED, *RECORDED]), default=[*STEPWISE, *RECORDED])
    parser.add_argument("--parts", type=names(PARTS), default=PARTS, help=f"of {', '.join(PARTS)}; '' for peerd alone")
    parser.add_argument("--share", type=float, default=1.0, help="shorten every input to this share of its rows")
    parser.add_argument("--keep", type=Path, help="a folder of finished rival runs; empty it when the code changes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if absent := [name for name in arguments.only if name in RECORDED and not (arguments.data / name).is_dir()]:
        parser.error(f"{arguments.data} has no folder {absent[0]}")
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    report(*measure(arguments))


if __name__ == "__main__":
    main()
