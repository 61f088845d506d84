"""Least squares and ridge, by each of their routes."""
