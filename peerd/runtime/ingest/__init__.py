"""The ways in which points reach a running peer."""
