"""Settings that suit sample streams and their rate. Whatever the user has set stays as it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peerd import limits
from peerd.calibrate import patterns
from peerd.calibrate.bounds import Range, field_range
from peerd.config import Config
from peerd.config.options import ModelOptions
from peerd.core.hints import sampling_noise
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.numerics.kmeans import Problem
from peerd.numerics.sampling import Cells
from peerd.numerics.scales import divisors, spreads
from peerd.points.schema import listing
from peerd.sim.truth import Truth

ABOVE_NOISE = 2  # ε over the window's noise. A peer keeps only part of ε as its slack.
LOOSEST = 0.5  # The largest tolerance worth taking for the sake of a window that short samples can fill.
LEAST_WINDOW_SECONDS = 60  # A window that turns over within a few τ would outrun any rebuild.
DAY = 86400
NOTABLE = 0.005  # The share of wild readings in a field that is worth a warning.
THRESHOLD_MARGIN = 1.5
RADIUS_POINTS = 2000

Columns = dict[str, list[Floats]]  # For each field, its readings at each site.


@dataclass
class Suggestion:
    settings: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)  # For each setting that was chosen here.
    warnings: list[str] = field(default_factory=list)

    def offer(self, name: str, value: Any, reason: str) -> None:
        if name not in self.settings:
            self.settings[name], self.reasons[name] = value, reason

    @property
    def config(self) -> Config:
        return Config(**self.settings)


def suggest(
    fields: tuple[str, ...], streams: Sequence[Floats], rate: float, options: ModelOptions, *, scaled: bool = True
) -> Suggestion:
    suggestion = Suggestion({"fields": fields} | options.given() | {"k": options.k})
    suggestion.settings.pop("dim", None)
    points = np.concatenate(streams)
    spread = spreads(points)
    if scaled:
        suggestion.offer("scale", divisors(spread), "Each field's standard deviation, without its wild readings.")
    live = {name: _column(streams, at) for at, name in enumerate(fields) if spread[at]}
    counters = _warn_of_patterns(suggestion, live)
    live = {name: sites for name, sites in live.items() if name not in counters}
    if not suggestion.config.normalize:  # Bounds hold for the values as they were sent, and these are scaled already.
        _bounds(suggestion, live, points)
    day = round(DAY * rate)
    daily = [name for name, sites in live.items() if patterns.has_cycle(sites, day)]
    _window(suggestion, points, max(map(len, streams)), rate, day if daily else 1)
    _ask_for_a_day(suggestion, live, daily, rate)
    _timings(suggestion, rate)
    return suggestion


def within_bounds(config: Config, streams: Sequence[Floats]) -> list[Floats]:
    """The rows that a peer would accept."""
    if config.normalize:  # Their bounds were checked before they were scaled.
        return list(streams)
    low, high = np.array([config.bounds.get(name, (-math.inf, math.inf)) for name in config.field_names]).T
    return [stream[((low <= stream) & (stream <= high)).all(axis=1)] for stream in streams]


def add_threshold(suggestion: Suggestion, streams: Sequence[Floats], rate: float, reference: Sequence[float]) -> None:
    """A reference unless one is given, and a threshold that the mean of full windows reaches only through a fault."""
    config = suggestion.config
    scale = np.array(config.settings().divisors)
    points = np.concatenate(streams)
    grains = spreads(points)
    ranges = [field_range(_column(streams, at)) for at in range(len(scale))]
    mean = [
        round(float(values[~each.wild].mean()), 3 - _magnitude(grain))
        for values, each, grain in zip(points.T, ranges, divisors(grains), strict=True)
    ]
    for values, each, usual in zip(points.T, ranges, mean, strict=True):
        values[each.faulty] = usual
    streams = np.split(points, np.cumsum([len(stream) for stream in streams])[:-1])
    suggestion.settings["reference"] = tuple(reference or mean)
    suggestion.reasons["reference"] = "" if reference else "The mean of the samples, without their wild readings."
    center = np.array([Config(**{"threshold": 1} | suggestion.settings).reference]) / scale
    truth = Truth.of(streams, config.settings(), rate)
    first = min(truth.start, truth.ticks) - 1
    furthest = max(float(off.max()) for off, _ in truth.steps(Centroids(center), scale, first, truth.ticks))
    # Samples that fill one window or two show next to none of the mean's wandering.
    noise = sampling_noise(float(np.linalg.norm(grains / scale)) or 1.0, 1, len(truth.points(first)))
    reason = f"With full windows, the samples' mean was never further than {furthest:.3g} from the reference."
    suggestion.offer("threshold", _round_up(THRESHOLD_MARGIN * max(furthest, ABOVE_NOISE * noise), 2), reason)


def _column(streams: Sequence[Floats], at: int) -> list[Floats]:
    return [stream[:, at] for stream in streams]


def _warn_of_patterns(suggestion: Suggestion, columns: Columns) -> list[str]:
    """Returns the fields that look like counters."""
    counters = [name for name, sites in columns.items() if patterns.is_counter(sites)]
    angles, markers = [], set()
    for name, sites in columns.items():
        if name not in counters:
            values = np.concatenate(sites)
            angles += [name] if patterns.is_angle(name, values) else []
            markers.add(patterns.marker(values))
    for marker in sorted(each for each in markers if each is not None):
        suggestion.warnings.append(
            f'{marker:g} looks like a marker for "no reading". If it is, add --missing={marker:g}.'
        )
    if counters:
        suggestion.warnings.append(
            f"These fields never fall, like a counter or a time: {listing(counters)}. Leave them out with --fields."
        )
    if angles:
        suggestion.warnings.append(
            f"These fields look like angles: {listing(angles)}. peerd takes 359° and 1° to be far apart, with a mean "
            "of 180°. Send the sine and cosine instead, or leave them out with --fields."
        )
    return counters


def _bounds(suggestion: Suggestion, columns: Columns, points: Floats) -> None:
    ranges = {name: field_range(sites) for name, sites in columns.items()}
    bounds = {name: each.bounds for name, each in ranges.items() if each.bounds}
    suggestion.settings["bounds"] = bounds | suggestion.settings.get("bounds", {})
    rejected = len(points) - len(within_bounds(suggestion.config, [points])[0])
    suggestion.reasons["bounds"] = (
        f"Far outside the usual readings, to catch a broken sensor. They reject {rejected:,} of the {len(points):,} "
        "sample rows. Narrow them where you know better."
    )
    for name, each in ranges.items():
        if each.wild.mean() >= NOTABLE:
            suggestion.warnings.append(_wild_warning(name, columns[name], each, suggestion.config))


def _wild_warning(name: str, sites: Sequence[Floats], found: Range, config: Config) -> str:
    far = np.concatenate(sites)[found.wild]
    low, high = config.bounds.get(name, (-math.inf, math.inf))
    return (
        f"{found.wild.mean():.1%} of the readings of {listing([name])} lie far from the rest, from {far.min():.4g} to "
        f"{far.max():.4g}. The bounds reject {((far < low) | (far > high)).mean():.0%} "
        "of them. If you know whether they are faults, give --bounds or --scale."
    )


def _window(suggestion: Suggestion, points: Floats, rows: int, rate: float, cycle: int) -> None:
    """The window is a whole number of cycles, where one fits. A `cycle` of one row stands for none."""
    config = suggestion.config
    k, given = max(config.k, 1), suggestion.settings.keys() & {"tolerance", "epsilon"}
    tolerance = config.epsilon / _radius(config, points) if config.epsilon else config.tolerance

    def least_tolerance(window: float) -> float:
        return ABOVE_NOISE * sampling_noise(1.0, k, max(int(window), 1))

    quiet = (least_tolerance(1) / tolerance) ** 2
    wanted = _round_up(max(quiet, LEAST_WINDOW_SECONDS * rate, 1), 1)
    window, half = min(int(wanted), limits.MAX_WINDOW_VALUES // points.shape[1]), rows // 2
    reason = "Enough points for the window's own noise to stay under ε."
    if 0 < half < window and least_tolerance(half) <= (tolerance if given else LOOSEST):
        reason = f"Half the longest sample, so that it can be tried. Longer ones would get {window:,}."
        window = half
    if 1 < cycle <= (most := limits.MAX_WINDOW_VALUES // points.shape[1]):
        window = cycle * min(window // cycle if window < quiet else math.ceil(max(quiet, 1) / cycle), most // cycle)
        reason = "Whole days, as the samples show a daily cycle, which should not count as change."
    suggestion.offer("window", window, reason)

    window = suggestion.settings["window"]
    least = least_tolerance(min(window, rate * (config.max_age or math.inf)))
    if not given:
        reason = f"At least {ABOVE_NOISE} times the window's noise, which is {least / ABOVE_NOISE:.2g} of the radius."
        suggestion.offer("tolerance", max(tolerance, _round_up(least, 2)), reason)
    elif tolerance < least:
        suggestion.warnings.append(
            f"ε is under {ABOVE_NOISE} times the window's noise, so reports may flow on steady data. "
            f"Use a longer window, or a tolerance of {_round_up(least, 2):g}."
        )


def _ask_for_a_day(suggestion: Suggestion, columns: Columns, daily: Sequence[str], rate: float) -> None:
    config, day = suggestion.config, round(DAY * rate)
    if config.window >= day and (config.max_age or DAY) >= DAY:
        return
    covered = min(config.window / rate, config.max_age or DAY) / DAY
    advice = (
        f"The window covers {covered:.1%} of a day, so a daily cycle will count as change. A day is --window {day}."
    )
    if daily:
        suggestion.warnings.append(f"These fields follow the day: {listing(daily)}. {advice}")
    elif any(max(map(len, sites)) < 2 * day and patterns.is_series(sites) for sites in columns.values()):
        suggestion.warnings.append(f"Do the readings follow the day? It takes two days of samples to tell. {advice}")


def _timings(suggestion: Suggestion, rate: float) -> None:
    usual, gap = ModelOptions(), 1 / rate
    suggestion.offer("bucket", max(_round_up(gap, 3), usual.bucket), "At most one report a reading.")
    suggestion.offer("tau", max(_round_up(2 * gap, 3), usual.tau), "An alert must outlast the next reading.")


def _radius(config: Config, points: Floats) -> float:
    rng = np.random.default_rng(0)
    sample = points[rng.integers(len(points), size=RADIUS_POINTS)] / config.settings().divisors
    centers = Problem(Cells.of(sample), max(config.k, 1), rng).descend()
    return max(float(Centroids(centers).nearest(sample)[1].mean()), limits.MIN_SCALE)


def _magnitude(value: float) -> int:
    return math.floor(math.log10(value))


def _round_up(value: float, digits: int) -> float:
    """
    >>> _round_up(1280, 1), _round_up(0.2712, 2), _round_up(1 / (1 / 49), 3)
    (2000.0, 0.28, 49.0)
    """
    power = _magnitude(value) + 1 - digits
    return float(f"{math.ceil(value / 10.0**power - 1e-9)}e{power}")
