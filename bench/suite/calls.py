"""Every public call, and the random inputs on which the sweep times it."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from suite.problems import DENSE_FORMS, SPARSE_FORMS, Problem
from suite.workload import Workload
from suite.workloads import (
    descent,
    embedded,
    factors,
    lasso,
    many_fits,
    penalties,
    prediction,
    reports,
    streams,
    targets,
)
from suite.workloads.least_squares import Fit, RidgeCV, StandardizedFit

MOST_ROWS, MOST_COLUMNS, MOST_TARGETS, MOST_LEVELS, MOST_LIST_CELLS = 10_000_000, 20_000, 10_000, 2_000, 200_000
FLOATS, WHOLE_NUMBERS = ["float64"] * 5 + ["float32"] * 2, ["int64", "int32", "bool"]
# Contenders that check no input and guard no accuracy, or are fastlr itself.
NOT_LIBRARIES = ("NumPy", embedded.RECURSIVE, streams.IN_MEMORY)
# These are handed arrays or frames of their own, and so would be spared the reading of a list.
GIVEN_OWN_LAYOUT = ("adelie", "glmnet", "statsmodels", "polars-ols", "polars-ds")
PEERS_GAP = 1e-8


@dataclass(frozen=True)
class Call:
    """A workload, the inputs that it takes, and the sizes at which its peers finish in a few seconds.

    `takes` lists any of sparse, wide, weights, targets and duplicates, or is "factors" or "panel". `flops` bounds the
    work of a Gram matrix, and `target_cells` that of a pass for each target. One of each of the `choices` is drawn,
    and given to `make`.
    """

    make: Callable[..., Workload]
    takes: str = ""
    cells: float = 3e7
    flops: float = 2e10
    columns: int = MOST_COLUMNS
    target_cells: float = 3e9
    choices: dict[str, Sequence[Any]] = field(default_factory=dict)
    without: tuple[str, ...] = ()

    def draw(self, rng: random.Random) -> tuple[Problem, dict[str, Any]]:
        """Sizes are log-uniform, among those that the call allows."""
        features = {feature for feature in self.takes.split() if feature == "wide" or rng.random() < 0.25}
        while True:
            problem = self._draw_table(rng) if self.takes in ("factors", "panel") else self._draw_matrix(features, rng)
            if self._allows(problem):
                return problem, {name: rng.choice(values) for name, values in self.choices.items()}

    def _draw_table(self, rng: random.Random) -> Problem:
        rows, columns = _log_uniform(500, MOST_ROWS, rng), _log_uniform(1, self.columns, rng)
        if self.takes == "panel":
            effects = rng.choice([("person",), ("person", "year"), factors.Panel.effects])
            source = rng.choice(["simple", "difficult", "movers"])
            return factors.Panel(rows // 10 * 10, columns, source=source, effects=effects)
        levels = tuple(_log_uniform(2, min(rows // 10, MOST_LEVELS), rng) for _ in range(rng.randint(1, 3)))
        return factors.Frame(rows, columns, levels=levels)

    def _draw_matrix(self, features: set[str], rng: random.Random) -> Problem:
        rows, columns = _log_uniform(10, MOST_ROWS, rng), _log_uniform(1, self.columns, rng)
        n_targets = _log_uniform(2, MOST_TARGETS, rng) if "targets" in features else 1
        problem = Problem(rows, columns, weighted="weights" in features, targets=n_targets)
        if "sparse" in features:
            density = max(0.3 * 0.003 ** rng.random(), 5 / min(rows, columns))
            source, form = rng.choice(["normal", "tfidf", "one-hot"]), rng.choice(list(SPARSE_FORMS))
            return replace(problem, form=form, density=density, source=source, dtype=rng.choice(FLOATS))
        form = rng.choice(["C", "C", *DENSE_FORMS])
        return replace(
            problem,
            form=form,
            dtype="float64" if form == "list" else rng.choice(FLOATS if rows < 1000 else FLOATS + WHOLE_NUMBERS),
            correlation=rng.choice([0.0, 0.6, 0.6, 0.95]),
            source="duplicates" if "duplicates" in features and columns > 1 else "normal",
        )

    def _allows(self, problem: Problem) -> bool:
        rows, columns = problem.rows, problem.columns
        cells = rows * columns * problem.density
        # On sparse X the peers iterate for each target, where on dense X most share one factorisation.
        passes = problem.targets * (100 if problem.is_sparse and problem.targets > 1 else 1)
        return (
            cells <= (MOST_LIST_CELLS if problem.form == "list" else self.cells)
            and cells * min(rows, columns) <= self.flops
            and (problem.targets == 1 or max(cells, 1e4) * passes <= self.target_cells)
            and max(rows, columns) * problem.targets <= self.cells
            and ("wide" in self.takes or rows > 4 * columns)
            and (problem.density < 0.35 or not problem.is_sparse)
        )


def _log_uniform(least: int, most: int, rng: random.Random) -> int:
    return round(least * (most / least) ** rng.random())


def slightly_larger(problem: Problem, call: Call, rng: random.Random) -> Problem:
    """With about a third more rows, columns or targets."""
    sizes = ["rows", *["columns"] * (call.columns > 1), *["targets"] * ("targets" in call.takes)]
    name = rng.choice(sizes)
    size = getattr(problem, name)
    return replace(problem, **{name: size + (size // 30 + 1) * 10 if name == "rows" else size + size // 3 + 1})


def _with_enough_rows(workload: type, problem: Problem, **options: Any) -> Workload:
    return workload(problem, size=min(problem.rows, 10 * problem.columns + 10), **options)


def _rolling_panel(problem: Problem, n_groups: int) -> Workload:
    size = min(problem.rows, 10 * problem.columns + 10)
    return many_fits.RollingPanel(problem, size, max(1, min(n_groups, problem.rows // (2 * size))))


def _per_target(problem: Problem, cv: int | None) -> Workload:
    return targets.RidgePerTarget(replace(problem, targets=max(problem.targets, 2)), cv)


def _multi_task(workload: type, problem: Problem, **options: Any) -> Workload:
    return workload(replace(problem, targets=max(problem.targets, 2)), **options)


def _in_groups(workload: type, problem: Problem, size: int) -> Workload:
    return workload(replace(problem, columns=-(-problem.columns // size) * size), PEERS_GAP, loosest=7)


def _steps(problem: Problem, solver: str) -> Workload:
    variance = 100 if problem.dtype.startswith("int") else 1
    return descent.FullBatch(problem, epochs=50, solver=solver, rate=0.1 / (variance * problem.columns))


def _in_chunks(workload: type, problem: Problem, chunk: int) -> Workload:
    return workload(problem, chunk=max(chunk, problem.rows // 200))


def _lasso(workload: type, l1_ratio: float = 1.0) -> Callable[..., Workload]:
    return partial(workload, gap=PEERS_GAP, l1_ratio=l1_ratio, from_default=True)


ANYTHING = "sparse wide weights targets duplicates"
CHUNKS = {"chunk": (1, 8, 100, 10_000)}
GROUPS = {"size": (2, 3, 5)}
SLOW_PATHS = ("skglm", "celer")
CALLS = {
    "LinearRegression": Call(Fit, ANYTHING, flops=1e10),
    "Ridge": Call(partial(Fit, alpha=1.0), ANYTHING),
    "Ridge(standardize)": Call(partial(StandardizedFit, alpha=1.0), "wide"),
    "RidgeCV(cv=5)": Call(partial(RidgeCV, cv=5), ANYTHING, 1e6, 1e8, target_cells=3e7),
    "RidgeCV()": Call(RidgeCV, ANYTHING, 3e6, 2e9, target_cells=3e8),
    "RidgeCV(alpha_per_target)": Call(_per_target, "wide targets", 1e6, 3e8, 1_000, 3e8, choices={"cv": (None, 5)}),
    "Lasso": Call(_lasso(lasso.Lasso), ANYTHING, 1e7, target_cells=5e7),
    "ElasticNet": Call(_lasso(lasso.Lasso, 0.5), ANYTHING, 1e7, target_cells=5e7),
    "lasso_path": Call(_lasso(lasso.Path), "sparse wide duplicates", 1e6, without=SLOW_PATHS),
    "enet_path": Call(_lasso(lasso.Path, 0.5), "sparse wide duplicates", 1e6, without=SLOW_PATHS),
    "LassoCV": Call(lasso.LassoCV, "sparse wide weights duplicates", 3e6, 1e8),
    "ElasticNetCV": Call(partial(lasso.LassoCV, l1_ratio=0.5), "sparse wide weights duplicates", 3e6, 1e8),
    "LinearRegression(positive)": Call(
        partial(penalties.AnyBounded, lower=0.0, upper=math.inf), "wide duplicates", 3e6, 3e8, 3_000, without=("SciPy",)
    ),
    "LinearRegression(bounds)": Call(penalties.AnyBounded, "wide duplicates", 3e6, 1e8, 1_000),
    "Lasso(groups)": Call(partial(_in_groups, penalties.GroupLasso), "sparse wide duplicates", 3e6, choices=GROUPS),
    "lasso_path(groups)": Call(partial(_in_groups, penalties.GroupPath), "sparse wide duplicates", 3e5, choices=GROUPS),
    "MultiTaskLasso": Call(
        partial(_multi_task, penalties.MultiTask, gap=PEERS_GAP), "wide targets duplicates", 3e6, target_cells=3e7
    ),
    "MultiTaskLassoCV": Call(
        partial(_multi_task, penalties.MultiTaskCV, gap=PEERS_GAP),
        "wide targets duplicates",
        1e5,
        3e6,
        200,
        target_cells=3e5,
    ),
    "Ridge, factors": Call(factors.FrameRidge, "factors", 2e6, columns=30),
    "Lasso, factors": Call(factors.FrameLasso, "factors", 2e6, columns=30),
    "absorb": Call(factors.Absorb, "panel", 1e6, columns=20, without=(factors.PYFIXEST,)),
    "GDRegressor": Call(_steps, "sparse wide", 1e7, choices={"solver": ("auto", "samples")}),
    "SGDRegressor": Call(descent.AnyStochastic, "sparse wide weights", 1e7),
    "SGDRegressor(eta0)": Call(descent.AnyConstantRate, "sparse wide weights", 1e7),
    "partial_fit": Call(partial(_in_chunks, streams.Stream), "sparse targets", 1e7, columns=500, choices=CHUNKS),
    "SGDRegressor.partial_fit": Call(partial(_in_chunks, streams.StochasticStream), "sparse", 1e7, choices=CHUNKS),
    "StandardScaler.partial_fit": Call(partial(_in_chunks, streams.ScaleStream), "wide", 1e7, choices=CHUNKS),
    "learn_one": Call(embedded.Online, "", 1e5, columns=200),
    "Moments": Call(streams.FromMoments, "sparse weights targets duplicates", columns=2_000),
    "predict": Call(prediction.Predict, "sparse wide targets"),
    "predict_one": Call(prediction.PredictOne, "wide", 1e5),
    "score": Call(prediction.Score, ANYTHING),
    "metric": Call(
        prediction.Metric,
        "weights targets",
        columns=1,
        choices={"name": ("r2_score", "mean_squared_error", "root_mean_squared_error")},
    ),
    "StandardScaler": Call(prediction.Scale, "wide"),
    "summary": Call(reports.Summary, "", 5e6, 1e9, choices={"cov_type": ("classical", "HC1", "HC3")}),
    "predict_interval": Call(reports.Interval, "", 5e6, 1e9),
    "vif": Call(reports.Vif, "", 3e5, 3e6),
    "influence": Call(reports.Influence, "", 3e3),
    "diagnose": Call(reports.Diagnose, "", 5e6, 1e9),
    "fit_grouped": Call(
        partial(_with_enough_rows, many_fits.Grouped), "", 2e6, columns=60, choices={"labels": list(many_fits.LABELS)}
    ),
    "fit_rolling(groups)": Call(_rolling_panel, "", 2e6, 3e7, columns=30, choices={"n_groups": (2, 30, 2_000)}),
    "fit_rolling": Call(partial(_with_enough_rows, many_fits.Rolling), "", 3e6, 3e7, columns=40),
}
