"""The statistics of a least-squares fit."""
