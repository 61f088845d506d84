"""Lasso and elastic net: one driver over a route that suits the data's shape."""
