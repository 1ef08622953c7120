"""Drift against a baseline, and the sites that it comes from. docs/drift.md has the method."""
