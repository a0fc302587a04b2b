"""Detection: every instance of a named thing, with no training."""

DETECTOR_VERSION = 3
"""Raise it with any change to what is detected, so that stored objects are not reused."""
