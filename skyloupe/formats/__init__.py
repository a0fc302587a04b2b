"""Readers of users' labelled data."""
