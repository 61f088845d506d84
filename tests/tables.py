"""Frames with factors and panels, and the dummies that they stand for."""

import numpy as np
import pandas as pd


def frame(n_rows, n_numeric=3, sizes=(4, 9, 30), seed=0):
    """Numeric columns with factors of skewed levels among them, and a target."""
    rng = np.random.default_rng(seed)
    columns = {f"x{j}": rng.standard_normal(n_rows) for j in range(n_numeric)}
    y = sum(columns.values()) + rng.standard_normal(n_rows) + 3
    for f, size in enumerate(sizes):
        shares = 1 / np.arange(1, size + 1)
        codes = rng.choice(size, n_rows, p=rng.permutation(shares) / shares.sum())
        columns[f"f{f}"] = pd.Categorical.from_codes(codes, [f"level {k:05}" for k in range(size)])
        y += rng.standard_normal(size)[codes]
    return pd.DataFrame(columns)[sorted(columns, key=lambda name: name[::-1])], y


def panel(n_rows, kind="simple", n_numeric=1, rows_per_firm=230, seed=0):
    """Ten years for each person. Firms are assigned at random, in turn, or kept, with 3% moving to a near one."""
    rng = np.random.default_rng(seed)
    person, year, n_firms = np.arange(n_rows) // 10, np.arange(n_rows) % 10, max(round(n_rows / rows_per_firm), 2)
    if kind == "simple":
        firm = rng.integers(n_firms, size=n_rows)
    elif kind == "difficult":
        firm = np.arange(n_rows) % n_firms
    else:
        moves = np.cumsum((rng.random(n_rows) < 0.03) * (year > 0) * rng.choice([-5, -3, -2, -1, 1, 2, 3, 5], n_rows))
        firm = (rng.integers(n_firms, size=person[-1] + 1)[person] + moves - moves[person * 10]) % n_firms
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in (person, year, firm))
    columns = {f"x{j}": rng.standard_normal(n_rows) + 0.3 * effects for j in range(n_numeric)}
    y = sum(columns.values()) + effects + rng.standard_normal(n_rows)
    return pd.DataFrame(columns | {"person": person, "year": 2000 + year, "firm": firm}), y


def dummies(X, drop_first=(), factors=()):
    """Each factor expanded in place to the levels that occur, as one dense frame."""
    parts = []
    for name, column in X.items():
        if column.dtype == "category" or name in factors:
            column = column.astype("category").cat.remove_unused_categories()
            part = pd.get_dummies(column, drop_first=name in drop_first, dtype=float)
            parts.append(part.set_axis([f"{name}[{level}]" for level in part.columns], axis=1))
        else:
            parts.append(column)
    return pd.concat(parts, axis=1)
