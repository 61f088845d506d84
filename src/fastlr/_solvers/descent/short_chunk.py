"""An epoch over a chunk of sparse rows that lacks most columns, as hashed features do.

The absent columns reach the others' steps only through a sum or two. So one pass deals with them.
"""

from dataclasses import replace

import numpy as np

from fastlr._core.data import Dataset, Features, Indices
from fastlr._core.linalg import inner
from fastlr._kernels import dilute_columns
from fastlr._solvers.descent.automatic import continue_automatically
from fastlr._solvers.descent.sample import Absent, Sample
from fastlr._solvers.descent.scheduled import descend_on_schedule, penalty_of
from fastlr._solvers.descent.state import State, StochasticOptions
from fastlr._solvers.descent.stopping import Stopping

_SHORTEST = 1e-150  # A length below this may have underflowed.


def continue_chunk_automatically(data: Dataset, options: StochasticOptions, state: State) -> None:
    """As `continue_automatically`, for a state that has seen rows before and has yet to observe these."""
    assert state.mean is not None
    assert state.std is not None
    sample, present = _present_columns(data, options.n_jobs, 0)
    part = replace(state, current=state.current[present], mean=state.mean[present], std=state.std[present])
    part.average, part.n_averaged = None, 0
    share = part.observe(sample, with_spread=True)
    mean, std, squares, offsets = dilute_columns(state.mean, state.std, present, share, options.l2)
    sample.absent = Absent(len(mean) - len(present), squares, offsets)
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


def continue_chunk_on_schedule(data: Dataset, options: StochasticOptions, state: State) -> None:
    """Without an average or an L1 penalty, absent columns all shrink alike. An empty column stands in for them."""
    sample, present = _present_columns(data, options.n_jobs, 1)
    sample.absent = Absent(len(state.current) - len(present))
    current = state.current.copy()
    own, current[present] = current[present], 0.0
    length = max(float(inner(current, current)) ** 0.5, _SHORTEST) if options.l2 else 1.0
    part = replace(state, current=np.concatenate([own[:-1], [length], own[-1:]]))
    part.observe(sample, with_spread=False)
    descend_on_schedule(sample, options, part, Stopping(1, None))
    if options.l2:
        current *= part.current[-2] / length
    current[present[:-1]], current[-1] = part.current[:-2], part.current[-1]
    state.current, state.route, state.losses = current, part.route, part.losses
    state.updates, state.n_rows, state.mean_weight = part.updates, part.n_rows, part.mean_weight


def _present_columns(data: Dataset, n_jobs: int | None, n_spare: int) -> tuple[Sample, Indices]:
    """The rows in those columns and then some empty ones; and their places in a state, with that of the intercept."""
    data.refuse_non_finite()  # While the columns still have the user's numbers.
    X = data.X.row_blocks(n_jobs)[0]
    columns, places = np.unique(X.indices, return_inverse=True)
    width = len(columns) + n_spare
    X = type(X)((X.data, places.astype(X.indptr.dtype), X.indptr), shape=(data.n_rows, width))
    sample = Sample(replace(data, X=Features([X], data.n_rows, width, is_sparse=True)), n_jobs)
    return sample, np.append(columns, data.n_features).astype(np.intp)
