"""The compiled part of the tree. Importing it imports Numba, and compiles every kernel or reads it from the cache."""

from peerd.clustree.kernels.descent import GOLDEN, insert
from peerd.clustree.kernels.grouping import merge_neighbours, reduce
from peerd.clustree.kernels.growth import build

__all__ = ["GOLDEN", "build", "insert", "merge_neighbours", "reduce"]
