import json
import re
import tomllib

import numpy as np
import pytest

from peerd.cli import group
from peerd.config import Config
from peerd.core.hints import sampling_noise
from tests.cli.runner import invoke


@pytest.fixture
def samples(tmp_path):
    def write(rows=900, sites=2, header="pressure,temp °C", change=lambda points: points):
        rng, paths = np.random.default_rng(0), [tmp_path / f"{site}.csv" for site in range(sites)]
        for path in paths:
            points = change(rng.normal((1000, 20), (10, 2), (rows, 2)))
            np.savetxt(path, points, "%.3f", ",", header=header, comments="", encoding="utf-8")
        return paths

    return write


def run(*arguments):
    result = invoke(group, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def calibrate(*arguments):
    text = run("calibrate", *arguments)
    return Config(**tomllib.loads(text)), text


def megabytes(text, label):
    return float(re.search(rf"{label} +([\d,.]+) MB a link", text)[1].replace(",", ""))


def test_the_config_suits_the_data_and_its_rate(samples):
    def broken(points):
        points[100, 1] = 9999
        return points

    config, text = calibrate(*samples(change=broken), "--rate", "1/60", "--k", 2)
    assert config.fields == ("pressure", "temp °C") and config.scale == pytest.approx((10, 2), rel=0.1)
    low, high = config.bounds["temp °C"]
    assert low < -50 and 100 < high < 9999 and "They reject 2 of the 1,800" in text
    assert config.tolerance >= 2 * sampling_noise(1, 2, config.window)
    assert (config.bucket, config.tau) == (60, 120) and config.heartbeat is None
    assert megabytes(text, "peerd") < megabytes(text, "every point") and "would be cheaper" not in text
    assert megabytes(text, "every point") == pytest.approx(30 * 1440 * (8 + 11 + 22 + 104) / 1e6, rel=0.02)


def test_it_says_when_sending_every_point_is_cheaper(samples):
    _, text = calibrate(*samples(300), "--rate", "1/60", "--k", 0, "--heartbeat", "2s")
    assert "would be cheaper" in text
    assert megabytes(text, "heartbeats") == pytest.approx(2 * 30 * 86400 / 2 * 129 / 1e6, rel=0.01)


@pytest.mark.parametrize("reference", [(), ("--reference", "990,21")])
def test_the_samples_do_not_cross_the_threshold_but_a_shift_does(samples, tmp_path, reference):
    config, text = calibrate(*samples(600), "--k", 0, "--with-threshold", *reference)
    assert config.reference == pytest.approx((990, 21) if reference else (1000, 20), abs=0.6)
    (tmp_path / "peerd.toml").write_text(text, "utf-8")

    def measures(paths):
        return json.loads(run("simulate", *paths, "--config", tmp_path / "peerd.toml", "--json"))["threshold"]

    assert measures(samples(600))["false_negatives"] is None
    assert measures(samples(600, change=lambda points: points + 10))["false_positives"] is None


def test_settings_that_are_given_stay_and_the_rest_fit_them(samples):
    paths = samples(200)
    config, _ = calibrate(*paths, "--k", 4, "--window", 50, "--scale", "1,2", "--bounds", "pressure=0:", "--tau", "1.5")
    assert (config.window, config.scale, config.bounds["pressure"], config.tau) == (50, (1, 2), (0, np.inf), 1.5)
    assert config.tolerance == 0.9
    assert "under 2 times the window's noise" in calibrate(*paths, "--window", 50, "--epsilon", 0.1, "--k", 1)[1]


def test_one_short_file_still_gets_a_config(samples):
    config, text = calibrate(*samples(15, sites=1, header='"a ""b"" \\ #",c.d'))
    assert config.fields == ('a "b" \\ #', "c.d") and config.bounds.keys() == set(config.fields)
    assert config.tolerance == 0.25 and "too short to measure" in text


def test_a_single_row_gets_a_window_and_large_costs_stay_apart(samples):
    config, text = calibrate(*samples(1, sites=1), "--tolerance", 100, "--rate", "1e7")
    assert config.window >= 1 and not re.search(r"link\d", text)


def test_counters_and_markers_are_pointed_out(samples):
    def marked(points):
        points[:, 0], points[::7, 1] = np.arange(len(points)), -200
        return points

    config, text = calibrate(*samples(50, header="row,t", change=marked))
    assert "like a counter or a time: row" in text and "--missing=-200" in text and "row" not in config.bounds


def test_a_fault_sways_neither_scale_nor_reference_nor_threshold(samples):
    def broken(points):
        points[300:390, 0] += np.linspace(700, 900, 90)
        return points

    clean, _ = calibrate(*samples(), "--k", 0, "--with-threshold")
    config, text = calibrate(*samples(change=broken), "--k", 0, "--with-threshold")
    assert config.scale == pytest.approx(clean.scale, rel=0.05)
    assert config.reference == pytest.approx(clean.reference, abs=0.5)
    assert config.threshold == pytest.approx(clean.threshold, rel=0.2)
    assert "10.0% of the readings of pressure lie far from the rest" in text


def test_a_dead_field_gets_no_scale_and_no_bounds(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.random.default_rng(0).normal(size=(50, 2)) * [1, 1e-33], delimiter=",")
    config, _ = calibrate(tmp_path / "a.csv", "--with-threshold")
    assert config.scale[1] == 1 and list(config.bounds) == [config.fields[0]]


def test_the_window_covers_the_day_or_calibrate_asks(samples):
    def daily(points):
        return points + 30 * np.sin(np.arange(len(points)) * 2 * np.pi / 288)[:, None]

    options = "--rate", "1/300", "--k", 0
    config, text = calibrate(*samples(700, change=daily), *options)
    assert config.window == 288 and "Warning" not in text
    assert "follow the day: pressure" in calibrate(*samples(700, change=daily), *options, "--window", 100)[1]
    assert "--window 288" in calibrate(*samples(300, change=daily), *options)[1].replace("\n# ", " ")
    config, text = calibrate(*samples(700), *options)
    assert config.window == 200 and "Warning" not in text


def test_an_angle_is_pointed_out(samples):
    _, text = calibrate(*samples(200, header="a,b", change=lambda points: points * [30, 1] % 360))
    assert "look like angles: a." in text


def test_constant_samples_get_a_threshold(samples):
    assert calibrate(*samples(50, change=np.ones_like), "--with-threshold")[0].threshold > 0
