"""Questions to the network. `waves` carries a question over the tree, and `question` says what each must provide.

The questions that build models are in `core.models`. A question can be decoded once its module has been imported.
"""

from peerd.core.questions import microclusters, roster

__all__ = ["microclusters", "roster"]
