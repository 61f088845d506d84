"""The arguments that only stochastic descent takes: its rules, its seed, its start and its held-out rows."""

from math import ceil
from typing import Any

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._inputs.arrays import numeric
from fastlr._inputs.parameters import COUNT, FLAG, Rule, is_integer, is_number, one_of

SEED = Rule(
    lambda v: v is None or (v >= 0 if is_integer(v) else isinstance(v, np.random.Generator | np.random.RandomState)),
    "None, an integer of at least 0, or a NumPy Generator or RandomState",
)
AVERAGE = FLAG | Rule(lambda v: is_integer(v) and v >= 0, "a number of samples", COUNT.convert)
SHARE = Rule(lambda v: is_number(v) and 0 < v < 1, "a number above 0 and below 1", float)
LOSS = Rule(
    one_of("squared_error").accepts,
    "'squared_error' (for another loss, use scikit-learn's SGDRegressor, HuberRegressor or LinearSVR)",
)
_RATES = one_of("auto", "constant", "invscaling", "adaptive", "optimal", None)
RATE = Rule(_RATES.accepts, f"{_RATES.expected} (for 'pa1' and 'pa2', use scikit-learn's SGDRegressor)")


def seed_of(random_state: Any) -> int:
    if is_integer(random_state):
        return int(random_state)
    return int((np.random if random_state is None else random_state).random() * 2**53)


def starting_values(values: Any, size: int, argument: str) -> Floats:
    start = numeric(np.asarray(values), argument).astype(np.float64).ravel()
    if len(start) != size:
        raise ValueError(f"Provided {argument} does not match the data: it has {len(start)} values, and needs {size}.")
    if not np.isfinite(start).all():
        raise ValueError(f"{argument} has a missing or infinite value. Give finite numbers, or None to start from 0.")
    return start


def held_out_split(data: Dataset, fraction: float, random_state: Any) -> tuple[Dataset, Dataset]:
    """The rows to fit, among which the others have weight 0, and those others. scikit-learn holds out the same."""
    if is_integer(random_state):
        random_state = (np.random.RandomState if random_state < 2**32 else np.random.default_rng)(random_state)
    order = (np.random if random_state is None else random_state).permutation(data.n_rows)
    held_out, kept = np.split(order, [ceil(fraction * data.n_rows)])
    for rows, purpose in (kept, "fit"), (held_out, "validate on"):
        if not (len(rows) if data.weights is None else data.weights[rows].any()):
            raise ValueError(
                f"validation_fraction={fraction:g} of {data.n_rows} samples leaves no row of positive weight to "
                f"{purpose}. Change it or random_state, or set early_stopping=False."
            )
    return data.counted(kept), data.take(np.sort(held_out))
