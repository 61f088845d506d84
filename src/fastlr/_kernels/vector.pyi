from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]
_Codes = NDArray[np.int32]

# base/

VECTOR_LANES: int

class CancellationToken:
    def cancel(self) -> None: ...

class Matrix:
    n_rows: int
    n_columns: int
    n_sparse: int
    n_contiguous: int
    def __init__(self, blocks: list[Any], factors: _Floats | None = None) -> None: ...
    def leading_rounding(self, count: int) -> _Floats: ...
    def to_array(self, start: int, stop: int, index: _Indices | None = None) -> _Floats: ...

def dot_lines(matrix: Matrix, shift: _Floats | None, vectors: _Floats, out: _Floats, first: int, last: int) -> None: ...
def sum_lines(matrix: Matrix, shift: _Floats | None, factors: _Floats, out: _Floats, first: int, last: int) -> None: ...
def set_symmetric(matrix: _Floats, places: _Indices, rows: _Floats) -> None: ...
def multiply_sparse_lines(
    values: _Floats, places: Any, starts: Any, vector: _Floats, out: _Floats, scatters: bool, start: int, stop: int
) -> None: ...
def lower_row_gram(by_rows: Any, by_columns: Any, longest: int, out: _Floats, start: int, stop: int) -> None: ...
def mirror_lower(matrix: _Floats) -> None: ...

# moments/

def mirror_table(array: _Floats) -> None: ...
def merge_into(total: _Floats, part: _Floats) -> None: ...
def is_in_range(array: _Floats, underflowed: bool) -> bool: ...
def cells_about_origin(array: _Floats) -> _Floats: ...
def translate_means(array: _Floats, shift: _Floats) -> None: ...
def scaled_moments(array: _Floats, centred: bool) -> tuple[_Floats, _Floats, _Floats]: ...
def centred_norms(array: _Floats) -> _Floats: ...
def noise_levels(means: _Floats, spreads: _Floats, rounding: _Floats | None = None) -> _Floats: ...
def with_penalty(array: _Floats, penalty: float | _Floats) -> _Floats: ...
def mean_squared_errors(array: _Floats, coef: _Floats, point: _Floats, target: int) -> _Floats: ...
def add_in_common_units(
    total: _Floats,
    exponents: NDArray[np.int64],
    n_rows: int,
    part: _Floats,
    part_exponents: NDArray[np.int64],
    part_rows: int,
) -> None: ...
def faded_size() -> float: ...
def reweight_table(array: _Floats, exponents: NDArray[np.int64], n_rows: int, factor: float) -> float: ...

ATTEMPTS: int

WIDEST_NARROW: int

class Accumulator:
    n_rows: int
    underflowed: bool
    def __init__(
        self,
        data: Matrix,
        weights: Matrix | None,
        features: int,
        exact: bool,
        index: _Indices | None = None,
        n_slots: int = 1,
    ) -> None: ...
    def summarise(self, start: int, stop: int) -> _Floats: ...
    def begin(self, start: int, stop: int, again: bool) -> None: ...
    def end(self) -> tuple[_Floats, bool]: ...
    def fill(self, array: _Floats, start: int, stop: int) -> None: ...

SLOTS: int

class SharedSums:
    n_steps: int
    underflowed: bool
    def __init__(self, accumulator: Accumulator, start: int, stop: int, threads: int) -> None: ...
    def take_steps(self, count: int) -> None: ...

def target_sums(
    X: Matrix,
    Y: Matrix,
    weights: Matrix | None,
    x_mean: _Floats,
    y_shift: _Floats,
    start: int,
    stop: int,
    index: _Indices | None,
) -> tuple[_Floats, bool]: ...
def target_residuals(
    array: _Floats, coef: _Floats, rss: _Floats, gradients: _Floats, start: int, stop: int
) -> None: ...
def add_sparse_rows(
    array: _Floats,
    data: Matrix,
    weights: Matrix | None,
    target_shift: _Floats,
    exact: bool,
    start: int,
    stop: int,
    index: _Indices | None,
    first: int,
    last: int,
) -> int: ...
def carry_sparse_sums(array: _Floats, first: int, last: int) -> None: ...
def centre_sparse_sums(array: _Floats, target_shift: _Floats) -> None: ...
def residual_products(
    data: Matrix, weights: Matrix | None, directions: _Floats, start: int, stop: int, index: _Indices | None
) -> _Floats: ...
def residuals_vanish(
    data: Matrix, weights: Matrix | None, directions: _Floats, start: int, stop: int, index: _Indices | None
) -> bool: ...
def rebuild_columns(array: _Floats, columns: _Indices, directions: _Floats, parts: _Floats) -> None: ...
def dense_sums(
    X: Matrix, weights: Matrix | None, shift: _Floats, skips_nan: bool, start: int, stop: int, left: int, right: int
) -> _Floats: ...
def sparse_sums(
    values: _Floats,
    indices: NDArray[Any],
    starts: NDArray[Any],
    by_rows: bool,
    weights: _Floats | None,
    shift: _Floats,
    factors: _Floats,
    skips_nan: bool,
    n_rows: float,
    total_weight: float,
) -> _Floats: ...
def centre_column_sums(sums: _Floats, shift: _Floats, factors: _Floats, statistics: _Floats) -> bool: ...
def squared_errors(truth: Matrix, predicted: Matrix, weights: Matrix | None) -> _Floats: ...

# factor/

def worth_of_last_resort() -> float: ...
def damping_factor(features: int) -> float: ...
def least_clear_eigenvalue(largest: float) -> float: ...
def damped_cells(array: _Floats) -> _Floats: ...
def answers_hold_out(array: _Floats, coef: _Floats, last_resort: _Floats) -> NDArray[np.bool_]: ...

GROUP_COLUMNS: int

class CholeskyFactor:
    upper: _Floats
    pivots: _Floats
    inverse_norms: _Floats
    condition: float
    closest_fit: float
    aside: list[int]
    n_steps: int
    def __init__(self, array: _Floats, smallest_pivot: float) -> None: ...
    def take_steps(self, count: int) -> None: ...
    def substitute(self, out: _Floats, inverts: bool, left: int) -> None: ...
    def doubtful(self) -> list[int]: ...
    def stands_clear_of(self, rounding: _Floats | None) -> bool: ...
    def assess(self) -> None: ...

def cholesky_solve(factor: _Floats, vectors: _Floats) -> None: ...
def estimate_inverse_norm(factor: _Floats, size: int) -> float: ...
def estimate_inverse_diagonal(factor: _Floats, size: int) -> _Floats: ...
def accepts(objective: float, gain: float, least: float, total: float, rounding: float) -> bool: ...
def is_signal(
    clear: float, n_clear: int, faint: float, n_faint: int, rest: float, n_rest: int, targets: int
) -> bool: ...
def is_marginal(terms: float, noise: float, total: float) -> bool: ...

class Elimination:
    settled: int
    rank: int
    margin: float
    def __init__(self, features: int, targets: int, settled: int = 0) -> None: ...
    def resume(self, columns: _Indices, coef: _Floats, residuals: _Floats, inverse_diagonal: _Floats) -> None: ...
    def run(self, array: _Floats, rounding: _Floats | None, freedom: int) -> None: ...
    def directions(self) -> tuple[_Floats, _Floats, _Floats]: ...

def normal_residuals(
    array: _Floats, columns: _Indices, coef: _Floats, correction: _Floats, residuals: _Floats, start: int, stop: int
) -> None: ...

class LeastNorm(Elimination):
    is_marginal: bool
    def finish(self, units: _Floats | None) -> tuple[_Floats, _Floats, _Floats, bool]: ...

def quick_solver(
    system: _Floats, rounding: _Floats | None, freedom: int, factor: CholeskyFactor | None
) -> LeastNorm: ...
def settles_all(factor: CholeskyFactor, rounding: _Floats | None) -> bool: ...
def fit_small(
    blocks: list[Any],
    weights: NDArray[Any] | None,
    rounding: _Floats | None,
    features: int,
    exact: bool,
    penalty: float,
    fit_intercept: bool,
    smallest_pivot: float,
    worst_condition: float,
    closest_fit: float,
) -> tuple[_Floats, _Floats, int, _Floats, _Floats, int, bool] | None: ...

WIDE_BLOCK: int

class WideFit:
    @property
    def padded_coef(self) -> _Floats: ...
    @property
    def intercept(self) -> _Floats: ...
    @property
    def passed(self) -> bool: ...
    def __init__(
        self, X: Matrix, y: _Floats, shares: _Floats, penalty: float, centred: bool, standardize: bool, rounding: float
    ) -> None: ...
    def gram(self, start: int, stop: int) -> _Floats: ...
    def factorise(self, gram: _Floats, worst_condition: float) -> bool: ...
    def apply(self, start: int, stop: int) -> _Floats: ...
    def advance(self, totals: _Floats) -> float: ...

class ConjugateGradients:
    @property
    def direction(self) -> _Floats: ...
    def __init__(
        self, solution: _Floats, gradient: _Floats, preconditioner: _Floats, penalty: _Floats, metric: _Floats
    ) -> None: ...
    def advance(self, products: _Floats) -> float: ...

# levels/

QUAD: int

def aligned_zeros(shape: tuple[int, ...]) -> _Floats: ...
def add_exactly(target: _Floats, source: _Floats, sign: float) -> None: ...
def add_outer(target: _Floats, left: _Floats, right: _Floats, divisor: _Floats) -> None: ...
def exact_reciprocals(values: _Floats) -> _Floats: ...
def add_level_sums(
    sums: _Floats,
    codes: list[_Codes],
    firsts: list[int],
    data: Matrix,
    weights: _Floats | None,
    centre: _Floats,
    exact: bool,
    start: int,
    stop: int,
) -> None: ...
def cross_tabulate(
    codes: _Codes,
    n_levels: int,
    others: list[_Codes],
    offsets: list[int],
    n_columns: int,
    weights: _Floats | None,
    planes: int,
) -> tuple[_Indices, _Codes, _Floats]: ...
def level_sandwich(
    pairs: tuple[Any, ...], inverse: _Floats, direction: _Floats, out: _Floats, start: int, stop: int
) -> None: ...
def eliminate_levels(
    pairs: tuple[Any, ...], inverse: _Floats, sums: _Floats | None, effects: _Floats | None, start: int, stop: int
) -> _Floats: ...
def subtract_symmetric(
    pairs: tuple[Any, ...], first: int, diagonal: _Floats, effects: _Floats, out: _Floats
) -> None: ...
def level_products(
    left: _Floats, right: _Floats, inverse: _Floats | None, n_features: int, ones: int, start: int, stop: int
) -> _Floats: ...

# lasso/

class Penalty:
    size: int
    def __init__(self, l1_rates: _Floats, l2_rates: _Floats, bounds: _Floats | None) -> None: ...
    def gaps(self, alphas: _Floats, columns: _Indices, coefs: _Floats, gradients: _Floats, rss: _Floats) -> _Floats: ...
    def doubts(
        self, alphas: _Floats, columns: _Indices, coefs: _Floats, gradients: _Floats, varies: NDArray[np.bool_]
    ) -> NDArray[np.bool_]: ...
    def excess(self, alphas: _Floats, gradients: _Floats) -> _Floats: ...

class GramSolver:
    def __init__(self, token: CancellationToken) -> None: ...
    def load(self, gram: _Floats, xy: _Floats, penalty: Penalty, start: _Floats) -> None: ...
    def follow(self, alphas: _Floats, max_iter: int, least_pivot: float) -> tuple[_Floats, _Indices, _Floats]: ...

class TargetSolver:
    def __init__(
        self,
        gram: _Floats,
        xy: _Floats,
        y_scales: _Floats,
        penalty: Penalty,
        varies: NDArray[np.bool_],
        tol: float,
        max_iter: int,
        least_pivot: float,
        token: CancellationToken,
    ) -> None: ...
    def solve_targets(
        self,
        alphas: _Floats,
        starts: _Floats | None,
        coefs: _Floats,
        gaps: _Floats,
        iterations: _Indices,
        first: int,
        last: int,
    ) -> list[tuple[int, int]]: ...

class ResidualSolver:
    def __init__(
        self,
        values: _Floats,
        rows: _Indices | None,
        starts: _Indices,
        means: _Floats,
        root_weights: _Floats | None,
        target: _Floats,
        penalty: Penalty,
        token: CancellationToken,
    ) -> None: ...
    def follow(self, alphas: _Floats, start: _Floats, goal: float, max_iter: int) -> tuple[_Floats, _Indices]: ...

class ExactSolver:
    def __init__(self, array: _Floats, target: int, start: _Floats, token: CancellationToken) -> None: ...
    def solve(self, penalty: Penalty, most_steps: int) -> tuple[_Floats, _Floats, float, float, int]: ...

def exact_inverse(
    array: _Floats, columns: _Indices, l2: _Floats, token: CancellationToken
) -> tuple[_Floats, _Floats]: ...

WEAK_PENALTIES: tuple[float, float]

class BlockPenalty:
    size: int
    def __init__(self, penalty: Penalty, order: _Indices, starts: _Indices, n_targets: int) -> None: ...
    def strengths(self, alpha: float) -> _Floats: ...
    def entry_norms(self, alpha: float, gradient: _Floats, margin: float) -> _Floats: ...
    def gaps(self, alphas: _Floats, columns: _Indices, coefs: _Floats, gradients: _Floats, rss: _Floats) -> _Floats: ...
    def doubts(
        self, alphas: _Floats, columns: _Indices, coefs: _Floats, gradients: _Floats, varies: NDArray[np.bool_]
    ) -> NDArray[np.bool_]: ...
    def excess(self, alphas: _Floats, gradients: _Floats) -> _Floats: ...

class GramProduct:
    def __init__(
        self, values: _Floats, rows: _Indices | None, starts: _Indices, means: _Floats, root_weights: _Floats | None
    ) -> None: ...

class BlockSolver:
    def __init__(
        self, gram: GramProduct, xy: _Floats, penalty: BlockPenalty, curvatures: _Floats, token: CancellationToken
    ) -> None: ...
    def follow(self, alphas: _Floats, start: _Floats, goal: float, max_iter: int) -> tuple[_Floats, _Indices, bool]: ...

def copy_columns(
    matrix: Matrix,
    columns: _Indices,
    transform: _Floats,
    root_weights: _Floats,
    out: _Floats,
    places: _Indices,
    rows: _Indices | None = None,
) -> None: ...

class PackedColumns:
    arrays: tuple[_Floats, _Indices, _Indices]
    n_rows: int
    n_columns: int
    entries: int
    def subtract_from(self, out: _Floats, coefs: _Floats, columns: _Indices | None = None) -> None: ...
    def transposed(self) -> PackedColumns: ...
    def gram_rows(
        self, transposed: PackedColumns, means: _Floats, places: _Indices, out: _Floats, first: int, last: int
    ) -> None: ...
    def dense_columns(self, means: _Floats, places: _Indices) -> _Floats: ...

ALPHA_LANES: int

class LaneResiduals:
    def __init__(self, unit: PackedColumns, means: _Floats, root_weights: _Floats, target: _Floats) -> None: ...
    def evaluate(self, coefs: _Floats) -> tuple[_Floats, _Floats]: ...

class LaneDescent(LaneResiduals):
    def __init__(
        self,
        unit: PackedColumns,
        means: _Floats,
        root_weights: _Floats,
        target: _Floats,
        penalty: Penalty,
        token: CancellationToken,
    ) -> None: ...
    def follow(self, alphas: _Floats, start: _Floats, goal: float, max_iter: int) -> tuple[_Floats, _Indices]: ...

def unit_rates(
    x_scale: _Floats, x_std: _Floats | None, factors: _Floats | None, l1_ratio: float, y_scale: float
) -> tuple[_Floats, _Floats]: ...
def pack_columns(
    values: _Floats,
    rows: NDArray[Any],
    starts: NDArray[Any],
    columns: _Indices,
    row_factors: _Floats,
    column_factors: _Floats,
    row_places: _Indices | None = None,
) -> PackedColumns: ...
def pack_symmetric(
    triangles: list[tuple[_Indices, _Indices, _Floats]], places: _Indices, scale: _Floats
) -> PackedColumns: ...

# descent/

class Outcome(IntEnum):
    UNFINISHED = ...
    CONVERGED = ...
    DIVERGED = ...

class Gradient:
    def __call__(self, point: _Floats) -> _Floats: ...

class MomentGradient(Gradient):
    def __init__(self, covariance: _Floats, means: _Floats) -> None: ...

class Descent:
    point: _Floats
    epochs: int
    def __init__(
        self,
        gradient: Gradient,
        rate: float,
        fit_intercept: bool,
        centre: _Floats | None = None,
        limit: _Floats | None = None,
    ) -> None: ...
    def run(self, losses: _Floats) -> Outcome: ...

class CachedGradient(Gradient):
    def __init__(self, sample: Matrix, weight_scale: float, shift: _Floats | None) -> None: ...

class SampleGradient(Gradient):
    def __init__(self, sample: Matrix, weight_scale: float, shift: _Floats | None, start: int, stop: int) -> None: ...

class SharedGradient(Gradient):
    def __init__(
        self, parts: list[Gradient], cells: float, threads: int, start: Callable[[Callable[[int], None], int], None]
    ) -> None: ...

SANDWICH_VECTORS: int

class SparseSandwich(Gradient):
    def __init__(
        self, X: Any, weights: _Floats, offset: _Floats, factors: _Floats, count: int, start: int, stop: int
    ) -> None: ...

class Field(IntEnum):
    SHIFT = ...
    SCALE = ...
    RATE = ...
    L1 = ...
    L2 = ...
    REFERENCE = ...
    FULL_GRADIENT = ...
    SNAPSHOT = ...
    COEF = ...
    FIELDS = ...

def dilute_columns(
    mean: _Floats, std: _Floats, present: _Indices, share: float, l2: float
) -> tuple[_Floats, _Floats, float, float]: ...
def hypotenuses(a: _Floats, b: _Floats) -> _Floats: ...
def dense_steps(
    sample: Matrix,
    fields: _Floats,
    rule: dict[str, Any],
    updates: int,
    runs: _Indices,
    run_length: int,
    slots: _Indices,
) -> tuple[_Floats, dict[str, Any]]: ...
def sparse_steps(
    sample: Matrix, fields: _Floats, rule: dict[str, Any], updates: int, order: _Indices, gaps: _Floats | None
) -> tuple[_Floats, dict[str, Any]]: ...

# many/

def predict_with_fits(
    X: Matrix,
    coef: _Floats,
    intercept: _Floats,
    fits: _Indices | None,
    order: _Indices | None,
    out: _Floats,
    start: int,
    stop: int,
) -> None: ...

class LaneSolver:
    def __init__(self, fits: Any, first_target: int, data: Matrix, rounding: _Floats | None) -> None: ...

class SweptSums:
    def __init__(self, data: Matrix, weights: Matrix | None, grouping: Any, n_pieces: int) -> None: ...
    def sweep(self, piece: int, start: int, stop: int) -> None: ...

def fit_groups(
    solver: LaneSolver,
    weights: Matrix | None,
    grouping: Any,
    order: _Indices | None,
    swept: SweptSums | None,
    longest: int,
    first: int,
    last: int,
) -> bool: ...
def window_starts(bounds: _Indices, times: NDArray[np.int64] | None, reach: int) -> _Indices: ...

class Runs:
    starts: _Indices
    in_middles: _Indices
    def __init__(self, windows: Any, counts: _Indices | None, length: int) -> None: ...
    def halvings(self, origin: int, position: int) -> float: ...
    def halvings_since(self, origin: int, positions: _Indices) -> _Floats: ...
    def halvings_in_runs(self) -> _Floats: ...
    def defer_all(self, fits: Any, first_target: int, targets: int) -> None: ...

class Middles:
    def __init__(self, runs: Runs, features: int, targets: int) -> None: ...
    def summarise(self, exact: Accumulator, first: int, last: int) -> None: ...
    def add_up(self) -> None: ...

RUNS_AT_ONCE: int

class WindowSolver:
    def __init__(
        self,
        solver: LaneSolver,
        weights: Matrix | None,
        runs: Runs,
        middles: Middles | None,
        X: Matrix,
        forecasts: _Floats,
    ) -> None: ...
    def fit_runs(self, first: int, last: int) -> bool: ...

# rows/

def predict_rows(X: Matrix, coef: _Floats, intercept: _Floats, out: _Floats, start: int, stop: int) -> bool: ...
def predict_small(X: object, coef: object, intercept: object) -> _Floats | None: ...
def predict_row(x: object, coef: object, intercept: object) -> float | None: ...

class Projection:
    def __init__(self, X: Matrix, shift: _Floats, offset: _Floats, basis: _Floats) -> None: ...
    def fill(self, out: _Floats, first: int, last: int, summed: int, start: int, index: _Indices | None) -> None: ...

class LeaveOneOut:
    def __init__(
        self,
        X: Matrix,
        Y: Matrix,
        weights: Matrix | None,
        *,
        total_weight: float,
        base: float,
        least_slack: float,
        apart: bool,
        errors: _Floats | None,
        shift: _Floats,
        offset: _Floats,
        basis: _Floats,
        filters: _Floats,
        fits: _Floats,
        target_shift: _Floats,
        target_scale: _Floats,
        target_offset: _Floats,
    ) -> None: ...
    def sums(self, start: int, stop: int) -> tuple[_Floats, _Indices]: ...

class HeldOutForms:
    def __init__(
        self, trained: Matrix, tested: Matrix, basis: _Floats, form: _Floats, filters: _Floats, vectors: _Floats
    ) -> None: ...
    def fill(self, out: _Floats, start: int, stop: int) -> None: ...

TILED_TARGETS: int
TILED_ROWS: int

class RowProduct:
    def __init__(self, coef: _Floats, intercept: _Floats | None) -> None: ...
    def fill(self, X: Matrix, out: _Floats, start: int, stop: int) -> bool: ...

def shift_and_divide(X: Matrix, shift: _Floats, scale: _Floats, out: NDArray[Any], start: int, stop: int) -> bool: ...
def deletion_measures(
    leverage: _Floats, residuals: _Floats, norm: float, df: int, rank: int, floor: float
) -> tuple[_Floats, _Floats, list[int]]: ...

# embed/

def api_capsule() -> object: ...

class LiveFit:
    def __init__(
        self,
        array: _Floats,
        rounding: _Floats,
        n_rows: int,
        alpha: float,
        fit_intercept: bool,
        standardize: bool,
        parameters: tuple[Any, ...],
        routes: tuple[str, ...],
    ) -> None: ...
    def close(self) -> None: ...
    def summary(
        self, state: dict[str, Any], known_rows: int
    ) -> tuple[dict[str, Any], tuple[_Floats, _Floats, int] | None]: ...
    def learn(self, state: dict[str, Any], x: Any, y: Any, decay: Any) -> bool | None: ...
