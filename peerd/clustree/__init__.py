"""An anytime, concurrent ClusTree: fading micro-clusters of many streams, and of any recent period.

After Hesabi, Sellis and Zhang, "Anytime Concurrent Clustering of Multiple Streams with an Indexing Tree".
Importing this package does not import Numba. The `kernels` package does, and is loaded when first needed.
"""

from peerd.clustree.feeder import Feeder
from peerd.clustree.layout import Effort, Microclusters
from peerd.clustree.tree import ClusTree

__all__ = ["ClusTree", "Effort", "Feeder", "Microclusters"]
