"""Factors: columns whose values are labels. Each distinct label is a level, and no dummy column is formed for it."""
