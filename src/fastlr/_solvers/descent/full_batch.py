"""Full-batch gradient descent, with a fixed rate or with steps of its own choosing."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats
from fastlr._core.parallel import LONGEST_TASK
from fastlr._kernels import Descent, Gradient, MomentGradient, Outcome
from fastlr._solvers.descent.conjugate import conjugate_descent
from fastlr._solvers.descent.messages import COLLINEAR, divergence_error, out_of_epochs
from fastlr._solvers.descent.quadratic import Quadratic, from_moments, from_samples, moments_are_cheaper
from fastlr._solvers.descent.sample import Sample
from fastlr._solvers.solution import Solution

_TYPICAL_AUTO_EPOCHS = 30
_GRADIENT_ROUNDING = 1e-13
_POWER_ITERATIONS = 20
_LONGEST_IDLE_HISTORY = 100_000


def gradient_descent(
    data: Dataset,
    rate: float | None,
    *,
    max_iter: int,
    tol: float | None,
    solver: str,
    fit_intercept: bool,
    n_jobs: int | None,
) -> Solution:
    """`rate` is None for automatic steps. Wide data never takes the moments, which give the same steps."""
    sample = Sample(data, n_jobs)
    if solver == "auto":
        by_moments = moments_are_cheaper(sample, max_iter if rate else min(max_iter, _TYPICAL_AUTO_EPOCHS))
    else:
        by_moments = solver == "moments" and sample.n_features <= data.X.n_rows
    if rate is None:
        loss = (from_moments if by_moments else from_samples)(sample, fit_intercept)
        solution = _automatic_steps(loss, sample, max_iter, tol)
    else:
        solution = _fixed_steps(sample, by_moments, rate, max_iter, tol, fit_intercept)
    solution.route = routes.MOMENT_GRADIENT if by_moments else routes.ROW_GRADIENT
    return solution


def _automatic_steps(loss: Quadratic, sample: Sample, max_iter: int, tol: float | None) -> Solution:
    path = conjugate_descent(loss, sample, max_iter, tol or 0.0)
    # Once the gradient is down to its rounding, the epochs that remain would not move.
    epochs = max(1, len(path.unexplained) - 1, min(max_iter, _LONGEST_IDLE_HISTORY) if tol is None else 0)
    history = np.full(epochs, path.unexplained[-1])
    history[: len(path.unexplained)] = path.unexplained[:epochs]
    with np.errstate(over="ignore"):
        history = history / 2 * loss.y_scale * loss.y_scale
    warning = None
    if tol is not None and path.ending != "converged":
        warning = COLLINEAR if path.ending == "collinear" else out_of_epochs(max_iter, tol)
    return _solution(*loss.in_user_units(path.u), history, warning)


def _fixed_steps(
    sample: Sample, by_moments: bool, rate: float, max_iter: int, tol: float | None, fit_intercept: bool
) -> Solution:
    loss = None
    if by_moments or tol is not None:
        loss = (from_moments if by_moments else from_samples)(sample, fit_intercept)
    gradient = _moment_gradient(loss) if loss and by_moments else sample.gradient()
    limits = _limits(loss, tol) if loss and tol is not None else ()
    descent = Descent(gradient, rate, fit_intercept, *limits)
    epochs_per_call = max(1, int(LONGEST_TASK / 2) // (100 + (sample.n_features**2 if by_moments else sample.cells)))
    outcome, losses = Outcome.UNFINISHED, []
    while outcome == Outcome.UNFINISHED and descent.epochs < max_iter:
        losses.append(np.empty(min(epochs_per_call, max_iter - descent.epochs)))
        outcome = descent.run(losses[-1])
    if outcome == Outcome.DIVERGED:
        safe_rate = _safe_rate(loss or from_samples(sample, fit_intercept), fit_intercept)
        raise divergence_error(descent.epochs, "learning_rate", rate, safe_rate)
    warning = None if tol is None or outcome == Outcome.CONVERGED else out_of_epochs(max_iter, tol, fixed=True)
    history = np.concatenate(losses)[: descent.epochs]
    return _solution(descent.point[:-2], float(descent.point[-1]), history, warning)


def _moment_gradient(loss: Quadratic) -> Gradient:
    assert loss.gram is not None
    p = len(loss.xy)
    scale = np.append(loss.spread, loss.y_scale)
    covariance = np.ones((p + 1, p + 1))
    covariance[:p, :p], covariance[p, :p], covariance[:p, p] = loss.gram, loss.xy, loss.xy
    with np.errstate(over="ignore", invalid="ignore"):
        covariance *= scale
        covariance *= scale[:, None]
    return MomentGradient(covariance, np.append(loss.centre, loss.y_centre))


def _limits(loss: Quadratic, tol: float) -> tuple[Floats, Floats]:
    """Bounds on the gradient that mean `tol` in standardised units, or its rounding if that is more."""
    limit = max(tol * loss.y_scale, _GRADIENT_ROUNDING * abs(loss.y_centre))
    with np.errstate(over="ignore", invalid="ignore"):
        return loss.centre, limit * np.append(loss.scale, 1.0)


def _safe_rate(loss: Quadratic, fit_intercept: bool) -> float:
    """Rates below 2/λ converge, where λ is the largest curvature in the user's units."""
    scale = np.append(loss.spread, 0.0)
    means = np.append(loss.centre, float(fit_intercept))
    unit = float(np.hypot(scale, means).max()) or 1.0
    scale, means = scale / unit, means / unit
    vector, curvature = np.hypot(scale, means) * np.random.default_rng(0).uniform(-1, 2, len(scale)), 1.0
    for _ in range(_POWER_ITERATIONS):
        vector /= np.linalg.norm(vector) or 1.0
        vector = scale * np.append(loss.product((scale * vector)[:-1]), 0.0) + means * (means @ vector)
        curvature = max(curvature, float(np.linalg.norm(vector)))
    # Power iteration approaches λ from below, hence the margin.
    return 1.5 / curvature / unit / unit


def _solution(coef: Floats, intercept: float, history: Floats, warning: str | None) -> Solution:
    attributes = {"loss_history_": history, "n_iter_": len(history)}
    return Solution(coef.reshape(1, -1), np.array([intercept]), attributes, warning)
