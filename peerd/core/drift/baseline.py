"""A baseline: the frozen picture of the data that drift is measured against.

The same document is the file that users keep, the entry in a checkpoint, and what travels between peers.
"""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from peerd import limits
from peerd.errors import ConfigError
from peerd.model import Count, WallTime

FORMAT = 1
MOST_CLUSTERS = 32  # More would leave too few points in each cell.
RINGS = 4  # Cells to a cluster. The outermost is novel.
BINS = 8  # To a field.
MOST_BINNED_FIELDS = 64  # Wider points are vectors, and of their fields only the means are watched.
SITE_PERIODS = tuple(30 << doublings for doublings in range(16))  # In points of one site.

Document = dict[str, Any] | bytes | str | Path  # A baseline as plain data, as the bytes of its file, or by its path.
Value = Annotated[float, Meta(ge=-2 * limits.MAX_VALUE, le=2 * limits.MAX_VALUE)]
Divisor = Annotated[float, Meta(ge=limits.MIN_SCALE, le=2 * limits.MAX_VALUE)]
Size = Annotated[float, Meta(ge=0, le=limits.MAX_LENGTH)]
Points = Annotated[int, Meta(ge=1, le=limits.MAX_COUNT)]


class Cluster(Struct, frozen=True):
    id: Count
    center: tuple[Value, ...]  # In the user's units.
    rings: tuple[Size, Size, Size]  # The scaled distances that part its cells.


class Field(Struct, frozen=True):
    """All in the user's units."""

    name: Annotated[str, Meta(max_length=limits.MAX_NAME_CHARS)]
    scale: Divisor
    mean: Value
    spread: Divisor
    edges: tuple[Value, ...]  # Between its bins. A wide point's fields have none.


class Layout(Struct, frozen=True):
    """How the space is cut up."""

    clusters: Annotated[tuple[Cluster, ...], Meta(min_length=1, max_length=MOST_CLUSTERS)]
    fields: Annotated[tuple[Field, ...], Meta(min_length=1, max_length=limits.MAX_DIM)]
    distances: Annotated[tuple[Size, ...], Meta(min_length=1, max_length=1024)]  # Where p-values are tabulated.

    @property
    def binned(self) -> bool:
        return len(self.fields) <= MOST_BINNED_FIELDS

    @property
    def features(self) -> int:
        return RINGS * len(self.clusters) + len(self.fields) * (BINS if self.binned else 1)

    def fault(self, dim: int) -> str | None:
        if {len(self.fields), *(len(cluster.center) for cluster in self.clusters)} != {dim}:
            return "a centre does not have a value for each field"
        if len({cluster.id for cluster in self.clusters}) < len(self.clusters):
            return "two clusters have one id"
        if {len(field.edges) for field in self.fields} != {BINS - 1 if self.binned else 0}:
            return "a field has the wrong number of edges"
        ordered = [self.distances, *(each.rings for each in self.clusters), *(each.edges for each in self.fields)]
        return None if all(map(_ascending, ordered)) else "its edges are not in ascending order"


class Variation(Struct, frozen=True):
    """The highest score, beyond sampling noise, of any period of the baseline's own data with so many points."""

    points: Points
    scores: tuple[Size, ...]  # Of the cells, and then of each field.


class Level(Struct, frozen=True):
    """The span of the medians of those sites that lay well above, or well below, a field's usual range."""

    field: Count  # Its place among the fields.
    above: bool
    low: Value
    high: Value


class SiteVariation(Struct, frozen=True):
    """The most that any site differed from all the baseline's data."""

    labelled: bool  # Whether those sites were labels, and not whole peers or files.
    scores: tuple[Size, ...]  # Of its mix of cells, in a period of each length in `SITE_PERIODS`.
    stretch: Size  # The median of its points' distances, over those at which they would be novel. It is at least 1.
    levels: Annotated[tuple[Level, ...], Meta(max_length=2 * limits.MAX_DIM)]

    def fits(self, dim: int) -> bool:
        return len(self.scores) == len(SITE_PERIODS) and all(level.field < dim for level in self.levels)


class Versioned(Struct, frozen=True):
    format: Count


class Baseline(Versioned, frozen=True):
    made_at: WallTime
    points: Points
    normalize: bool
    layout: Layout
    counted: Points  # The points that did not shape the layout. All that follows is measured on them.
    expected: tuple[Annotated[float, Meta(ge=-10, le=10)], ...]  # The mean of each feature.
    p_values: tuple[Annotated[float, Meta(ge=0, le=1)], ...]  # At each of the layout's distances.
    variation: Annotated[tuple[Variation, ...], Meta(min_length=1, max_length=64)]
    sites: SiteVariation | None  # None if there was only one site.

    @classmethod
    def read(cls, document: bytes) -> "Baseline":
        try:
            if (found := msgspec.json.decode(document, type=Versioned).format) != FORMAT:
                raise ConfigError(f"the baseline has format {found}, and this version of peerd reads format {FORMAT}")
            return msgspec.json.decode(document, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ConfigError(f"this is not a file from `peerd baseline`, or it is damaged: {error}") from None

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        try:
            with path.open("rb") as file:
                return cls.read(file.read(limits.MAX_BASELINE_BYTES))
        except OSError as error:
            raise ConfigError(f"cannot read the baseline {path}: {error.strerror}") from None
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    @classmethod
    def of(cls, document: Document) -> "Baseline":
        if isinstance(document, str | Path):
            return cls.load(Path(document))
        return cls.read(document if isinstance(document, bytes) else msgspec.json.encode(document))

    def plain(self) -> dict[str, Any]:
        return msgspec.json.decode(self.document(), type=dict[str, Any])

    def document(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"

    def digest(self) -> bytes:
        return hashlib.sha256(self.document()).digest()[:8]

    def check(self, fields: Sequence[str], normalize: bool) -> None:
        """Raises ConfigError unless it is whole, and is of such points."""
        own = [field.name for field in self.layout.fields]
        if own != list(fields):
            raise ConfigError(f"the baseline is of the fields {own!r:.200}, and the peer has {list(fields)!r:.200}")
        if self.normalize != normalize:
            raise ConfigError(f"the baseline was made with{'out' * normalize} --normalize, unlike the peer's points")
        if fault := self.fault(len(fields)):
            raise ConfigError(f"the baseline is damaged: {fault}")

    def fault(self, dim: int) -> str | None:
        layout = self.layout
        if (self.format, len(self.expected), len(self.p_values)) != (FORMAT, layout.features, len(layout.distances)):
            return "its shares do not fit its layout"
        shares = self.expected if layout.binned else self.expected[: RINGS * len(layout.clusters)]
        if not 0 <= min(shares) <= max(shares) <= 1:
            return "a share is not between 0 and 1"
        periods = self.variation
        if {len(each.scores) for each in periods} != {1 + dim} or not _ascending([each.points for each in periods]):
            return "its variation does not fit its layout"
        if self.sites and not self.sites.fits(dim):
            return "its sites do not fit its layout"
        return layout.fault(dim)


def _ascending(values: Sequence[float]) -> bool:
    return all(low <= high for low, high in pairwise(values))
