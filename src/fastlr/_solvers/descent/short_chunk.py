"""An epoch at automatic rates over a chunk of sparse rows that lacks most columns, as hashed features do.

Those keep their coefficients, and reach the other columns' steps only through two sums. So one pass deals with them.
"""

from dataclasses import replace

import numpy as np

from fastlr._core.data import Dataset, Features
from fastlr._kernels import dilute_columns
from fastlr._solvers.descent.automatic import continue_automatically
from fastlr._solvers.descent.sample import Absent, Sample
from fastlr._solvers.descent.scheduled import penalty_of
from fastlr._solvers.descent.state import State, StochasticOptions


def continue_on_present_columns(data: Dataset, options: StochasticOptions, state: State) -> None:
    """As `continue_automatically`, for a state that has seen rows before and has yet to observe these."""
    assert state.mean is not None
    assert state.std is not None
    data.refuse_non_finite()  # While the columns still have the user's numbers.
    X, p = data.X.row_blocks(options.n_jobs)[0], data.n_features
    columns, places = np.unique(X.indices, return_inverse=True)
    X = type(X)((X.data, places.astype(X.indptr.dtype), X.indptr), shape=(data.n_rows, len(columns)))
    sample = Sample(replace(data, X=Features([X], data.n_rows, len(columns), is_sparse=True)), options.n_jobs)
    present = np.append(columns, p).astype(np.intp)
    part = replace(state, current=state.current[present], mean=state.mean[present], std=state.std[present])
    part.average, part.n_averaged = None, 0
    share = part.observe(sample, with_spread=True)
    mean, std, squares, offsets = dilute_columns(state.mean, state.std, present, share, options.l2)
    sample.absent = Absent(p - len(columns), squares, offsets)
    continue_automatically(sample, options, part)

    current = state.current.copy()
    current[present] = 0.0
    state.losses[-1] += penalty_of(current, options)
    if part.average is not None:
        current[present] = part.average
        state.add_to_average(current.copy(), part.n_averaged)
    current[present], mean[present], std[present] = part.current, part.mean, part.std
    state.current, state.mean, state.std, state.route = current, mean, std, part.route
    state.updates, state.n_rows, state.mean_weight = part.updates, part.n_rows, part.mean_weight
