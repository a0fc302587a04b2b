"""Measurements of accuracy and speed. docs/evals.md says how to run them."""
