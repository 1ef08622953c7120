"""Monitors hold a window against a model or a threshold, through a rule."""
