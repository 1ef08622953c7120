"""Sites of one size are measured together. No temporary holds more than a chunk of their values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.distances import CHUNK_VALUES, chunks

MOST_SITES = 512  # In a stack.
TRIMMED = 0.02  # Of a site's values at each end, so that a spike is not taken for the field that is off.
MEAN_POINTS = 4000  # These give a mean to a sixtieth of the field's spread.

Name = TypeVar("Name")


class Summary(NamedTuple):
    """Of each site's values in each field, with those beyond `least` and `most` drawn in."""

    least: Floats
    lower: Floats  # The quartiles are this, `medians` and `upper`.
    medians: Floats
    upper: Floats
    most: Floats
    means: Floats
    variances: Floats


class Stack(NamedTuple):
    points: Rows  # Of all sites.
    rows: Indices  # For each of these sites, where its points are, oldest first.
    labelled: bool

    @property
    def size(self) -> int:
        return int(self.rows.shape[1])

    @property
    def sample(self) -> Indices:
        """Evenly spaced places among a site's points, which stand for all of them."""
        return np.linspace(0, self.size - 1, min(self.size, MEAN_POINTS)).round().astype(np.intp)

    def located(self, locate: Callable[[Rows], tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
        """Each point's place and its distance, shaped like `rows`."""
        rows = self.rows.ravel()
        places, distances = np.empty(len(rows), np.intp), np.empty(len(rows))
        for part in chunks(len(rows), self.points.shape[1]):
            places[part], distances[part] = locate(self.points[rows[part]])
        return places.reshape(-1, self.size), distances.reshape(-1, self.size)

    def by_fields(self) -> Iterator[tuple[slice, Rows]]:
        """Some fields at a time, and the sample's values in them, with the axes site, point and field."""
        rows = self.rows[:, self.sample]
        return ((fields, self.points[rows, fields]) for fields in chunks(self.points.shape[1], rows.size))

    def summary(self) -> Summary:
        found = np.empty((len(Summary._fields), len(self.rows), self.points.shape[1]))
        for fields, sample in self.by_fields():
            values, count = np.sort(sample, axis=1).astype(float, copy=False), sample.shape[1]
            cut, quarter = int(TRIMMED * count), count // 4
            marks = values[:, [cut, quarter, count // 2, -1 - quarter, -1 - cut]]
            values.clip(marks[:, :1], marks[:, -1:], values)
            found[:, :, fields] = *marks.swapaxes(0, 1), values.mean(axis=1), values.var(axis=1)
        return Summary(*found)


def stacked(points: Rows, sites: Iterable[tuple[Name | None, Indices]]) -> Iterator[tuple[list[Name | None], Stack]]:
    """Several sites at a time, with their names. Each is given by its name, if it is a label, and its rows."""
    alike = defaultdict(list)
    for name, rows in sites:
        if len(rows):
            alike[len(rows), name is not None].append((name, rows))
    for (size, labelled), group in alike.items():
        most = min(max(CHUNK_VALUES // (size * points.shape[1]), 1), MOST_SITES)
        for first in range(0, len(group), most):
            names, all_rows = zip(*group[first : first + most], strict=True)
            yield list(names), Stack(points, np.array(all_rows), labelled)
