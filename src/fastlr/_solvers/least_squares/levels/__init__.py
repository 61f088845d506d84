"""Least squares and ridge with factors that are too large for a dense table, and absorbed effects."""
