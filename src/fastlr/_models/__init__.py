"""Estimators: parameters, docstrings and fitted attributes, with no numerics."""
