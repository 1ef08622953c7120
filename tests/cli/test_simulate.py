import json

import numpy as np
import pytest

from peerd.cli import group
from tests.cli.runner import invoke

SMALL = "--peers", 3, "--rows", 80, "--window", 20, "--k", 2, "--dim", 2


def simulate(*arguments):
    return invoke(group, ["simulate", *map(str, arguments)])


def test_files_are_replayed_in_their_own_units(tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / f"{name}.csv" for name in "abc"]
    streams = [rng.normal((1000, 5), (50, 0.1), (rows, 2)) for rows in (300, 300, 150)]
    for path, stream in zip(paths, streams, strict=True):
        path.write_text("site,p,t\nhere,NA,1\n" + "".join(f"here,{p},{t}\n" for p, t in stream))
    result = simulate(*paths, "--standardize", "--window", 100, "--k", 2, "--json")
    answer = json.loads(result.stdout)
    assert (answer["peers"], answer["points"], answer["threshold"]) == (3, 450, None)
    assert answer["mean"]["center"] == pytest.approx([1000, 5], rel=0.02)
    assert 0.999 < answer["kmeans"]["cost_ratio"] < 1.1
    wire = answer["wire"]
    assert 0 < wire["batched"] < wire["every_point"] == 30 * 86400 * (19 + 126) and wire["timer"] > 0
    assert wire["month"] == pytest.approx(sum(wire["kinds"].values()), abs=20)
    assert wire["delay_seconds"]["peerd"] < wire["delay_seconds"]["batched"]
    assert "skipped 1 of 301 rows" in result.stderr


def test_the_seed_fixes_the_run():
    first, again, other = (simulate(*SMALL, "--json", "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_a_comparison_as_a_table_as_json_and_as_a_picture(tmp_path):
    arguments = *SMALL, "--compare", "--threshold", 3, "--tolerance", 1
    answer = json.loads(simulate(*arguments, "--json").stdout)
    table = simulate(*arguments, "--plot", tmp_path / "run.png").stdout
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert answer["compare"].keys() == {"paper", "periodic", "central"}
    for monitors in (answer, *answer["compare"].values()):
        for name in ("mean", "kmeans"):
            assert {"messages", "bytes", "bytes_with_heartbeats", "rebuilds", "out_of_tolerance"} <= monitors[
                name
            ].keys()
            assert f" {monitors[name]['bytes']:,} " in table
    assert "false negatives" in table


def test_a_tolerance_replaces_the_workloads_epsilon():
    arguments = "--workload", "paper", "--peers", 3, "--rows", 100, "--k", 0, "--json"
    usual, loose = (json.loads(simulate(*arguments, *more).stdout) for more in ((), ("--tolerance", 50)))
    assert usual["mean"]["messages"] > 0 == loose["mean"]["messages"] and usual["kmeans"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--rate", "nan"), "rows a second"),
        (("--rate", "1/0"), "rows a second"),
        (("--delay", "soon"), "not a duration"),
        (("--plot", "run.doc"), "must end in"),
        (("--plot", "nowhere/run.png"), "no folder"),
        (("--normalize",), "goes with files"),
        (("--workload", "paper", "--dim", 3), "two dimensions"),
        (("--rows", 10**12), "Lower --rows"),
        ((__file__, "--workload", "drift"), "each file gets one peer"),
    ],
)
def test_wrong_usage_is_refused_before_the_run(arguments, words):
    result = simulate(*arguments)
    assert result.exit_code == 2 and words in result.stderr
