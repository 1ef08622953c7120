"""Settings that suit sample streams and their rate. Whatever the user has set stays as it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peerd import limits
from peerd.config import Config
from peerd.config.options import ModelOptions
from peerd.core.hints import sampling_noise
from peerd.numerics import Floats, kmeans
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import standardize
from peerd.points.schema import listing
from peerd.sim.truth import Truth

ABOVE_NOISE = 2  # ε over the window's noise. A peer keeps only part of ε as its slack.
LOOSEST = 0.5  # The largest tolerance worth taking for the sake of a window that short samples can fill.
LEAST_WINDOW_SECONDS = 60  # A window that turns over within a few τ would outrun any rebuild.
SPANS = 20  # Bounds lie this many of the samples' ranges beyond it, since samples have not seen every season.
WILD = 100  # Standard deviations from the median, beyond which a reading does not widen the bounds.
HEARTBEAT_READINGS = 30  # On the wire a heartbeat costs nearly as much as a point.
LONGEST_HEARTBEAT = 240.0  # Address translators may forget a connection that is idle for five minutes.
REFRESH_WINDOWS = 4
THRESHOLD_MARGIN = 1.5
RADIUS_POINTS = 2000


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
    deviations = standardize(points)
    if scaled:
        suggestion.offer("scale", deviations, "Each field's standard deviation, without its wild readings.")
    if not suggestion.config.normalize:  # Bounds hold for the values as they were sent, and these are scaled already.
        _bounds(suggestion, fields, streams, points, deviations)
    _window(suggestion, points, max(map(len, streams)), rate)
    _timings(suggestion, rate)
    return suggestion


def within_bounds(config: Config, streams: Sequence[Floats]) -> list[Floats]:
    """The rows that a peer would accept."""
    if config.normalize:  # Their bounds were checked before they were scaled.
        return list(streams)
    low, high = np.array([config.bounds.get(name, (-math.inf, math.inf)) for name in config.field_names]).T
    return [stream[((low <= stream) & (stream <= high)).all(axis=1)] for stream in streams]


def add_threshold(suggestion: Suggestion, streams: Sequence[Floats], rate: float, reference: Sequence[float]) -> None:
    """A reference unless one is given, and a threshold that the mean of these streams' full windows never reaches."""
    config = suggestion.config
    scale = np.array(config.settings().divisors)
    points = np.concatenate(streams)
    grains = standardize(points)
    mean = [
        round(value, 3 - _magnitude(grain)) for value, grain in zip(points.mean(axis=0).tolist(), grains, strict=True)
    ]
    suggestion.settings["reference"] = tuple(reference or mean)
    suggestion.reasons["reference"] = "" if reference else "The mean of the samples."
    center = np.array([Config(**{"threshold": 1} | suggestion.settings).reference]) / scale
    truth = Truth.of(streams, config.settings(), rate)
    first = min(truth.start, truth.ticks) - 1
    furthest = max(float(off.max()) for off in truth.off(center, first, truth.ticks))
    # Samples that fill one window or two show next to none of the mean's wandering.
    noise = sampling_noise(float(np.linalg.norm(grains / scale)), 1, len(truth.points(first)))
    reason = f"With full windows, the samples' mean was never further than {furthest:.3g} from the reference."
    suggestion.offer("threshold", _round_up(THRESHOLD_MARGIN * max(furthest, ABOVE_NOISE * noise), 2), reason)


def _bounds(
    suggestion: Suggestion,
    fields: Sequence[str],
    streams: Sequence[Floats],
    points: Floats,
    deviations: Sequence[float],
) -> None:
    bounds, counters = {}, []
    for column, (name, deviation) in enumerate(zip(fields, deviations, strict=True)):
        values = points[:, column]
        median = np.median(values)
        if np.ptp(values) and len(values) > 10 and all((np.diff(each[:, column]) >= 0).all() for each in streams):
            counters.append(name)
            continue
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) > 10 and counts[0] > 2 and distinct[0] < min(0, 2 * distinct[1] - distinct[-1]):
            warning = f'{distinct[0]:g} looks like a marker for "no reading". If it is, add --missing={distinct[0]:g}.'
            if warning not in suggestion.warnings:
                suggestion.warnings.append(warning)
        # A field that mostly reads the same, like a rain gauge, has not shown its range.
        if counts.max() <= len(values) / 2 and len(usual := values[np.abs(values - median) <= WILD * deviation]):
            low, high = np.quantile(usual, [0.001, 0.999]).tolist()
            if margin := SPANS * (high - low):
                digits = 1 - _magnitude(margin)
                bounds[name] = round(low - margin, digits), round(high + margin, digits)
    if counters:
        suggestion.warnings.append(
            f"These fields never fall, like a counter or a time: {listing(counters)}. Leave them out with --fields."
        )
    suggestion.settings["bounds"] = bounds | suggestion.settings.get("bounds", {})
    rejected = len(points) - len(within_bounds(suggestion.config, [points])[0])
    suggestion.reasons["bounds"] = (
        f"Far outside the usual readings, to catch a broken sensor. They reject {rejected:,} of the {len(points):,} "
        "sample rows. Narrow them where you know better."
    )


def _window(suggestion: Suggestion, points: Floats, rows: int, rate: float) -> None:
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


def _timings(suggestion: Suggestion, rate: float) -> None:
    usual, gap = ModelOptions(), 1 / rate
    suggestion.offer("bucket", max(_round_up(gap, 3), usual.bucket), "At most one report a reading.")
    suggestion.offer("tau", max(_round_up(2 * gap, 3), usual.tau), "An alert must outlast the next reading.")
    heartbeat = min(max(round(HEARTBEAT_READINGS * gap), usual.heartbeat), LONGEST_HEARTBEAT)
    reason = f"Rare beside the readings. A peer that vanishes is missed after {limits.MISSED_HEARTBEATS} of these."
    suggestion.offer("heartbeat", heartbeat, reason)
    refresh = min(max(round(REFRESH_WINDOWS * suggestion.settings["window"] * gap), usual.refresh), limits.MAX_SECONDS)
    suggestion.offer("refresh", refresh, f"No more often than every {REFRESH_WINDOWS} windows.")


def _radius(config: Config, points: Floats) -> float:
    rng = np.random.default_rng(0)
    sample = points[rng.integers(len(points), size=RADIUS_POINTS)] / config.settings().divisors
    centers = kmeans.seed(sample, np.ones(len(sample)), max(config.k, 1), None, rng)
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
