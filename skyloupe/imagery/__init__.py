"""Rasters, georeferencing and drawing."""
