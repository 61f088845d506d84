"""Least squares and ridge on X that is too wide for a table of moments."""
