"""A peer's micro-cluster tree, kept off the event loop."""
