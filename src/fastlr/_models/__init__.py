"""Estimators, `Moments` and saving: parameters, docstrings and fitted attributes, with no numerics."""
