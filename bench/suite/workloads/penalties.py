"""Bounded least squares, the multi-task lasso and the group lasso."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import optimize
from sklearn import linear_model

import fastlr
from suite.workload import OURS, Cost, Entries, Entry, Formula, Workload, contender


@dataclass
class Bounded(Formula):
    """Every coefficient lies between `lower` and `upper`. The answer is the coefficients."""

    lower: float = -0.02
    upper: float = 0.5

    def cost(self) -> Cost:
        return Cost(flops=self.gram_flops())

    def centred(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data.values - self.data.values.mean(axis=0), self.data.y - self.data.y.mean()

    def formula(self) -> np.ndarray:
        triangle = np.linalg.qr(np.column_stack(self.centred()), mode="r")
        return optimize.lsq_linear(triangle[:, :-1], triangle[:, -1], (self.lower, self.upper), "bvls", tol=1e-15).x

    def fitting(self, model: Any) -> Entry:
        return Entry(partial(model.fit, self.data.X, self.data.y), lambda fitted: fitted.coef_)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.fitting(fastlr.LinearRegression(lower_bounds=self.lower, upper_bounds=self.upper))

    @contender("glum")
    def glum(self) -> Entries:
        from glum import GeneralizedLinearRegressor

        lower, upper = (np.full(self.problem.columns, bound) for bound in (self.lower, self.upper))
        for tol in (None, 1e-6, 1e-8, 1e-10):
            yield self.fitting(
                GeneralizedLinearRegressor(alpha=0, lower_bounds=lower, upper_bounds=upper, gradient_tol=tol)
            )

    @contender("SciPy")
    def scipy(self) -> Entries:
        def solve(method: str) -> np.ndarray:
            return optimize.lsq_linear(*self.centred(), (self.lower, self.upper), method).x

        for method in ("trf", "bvls"):
            yield Entry(partial(solve, method))


@dataclass
class AnyBounded(Bounded):
    """The solution may not be unique, so the error is the share of y's variance that moving one coefficient gains."""

    peers_may_fall_short = True

    def error(self, answer: np.ndarray) -> float:
        X, y = self.centred()
        if not (self.lower - 1e-12 <= answer.min() and answer.max() <= self.upper + 1e-12):
            return np.inf
        slopes, squares = X.T @ (y - X @ answer), np.square(X).sum(axis=0)
        steps = np.clip(answer + slopes / np.where(squares > 0, squares, np.inf), self.lower, self.upper) - answer
        return (steps * (2 * slopes - steps * squares)).max() / (y @ y)

    def tolerance(self, name: str) -> float:
        return 1e-10 if name == OURS else 1e-8

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        if (self.lower, self.upper) == (0, np.inf):
            yield self.fitting(linear_model.LinearRegression(positive=True))


def block_gap(X: np.ndarray, y: np.ndarray, coef: np.ndarray, alpha: float, size: int) -> float:
    """The duality gap over y's mean square, for groups of `size` adjacent columns across all the columns of y."""
    residual, strength = y - X @ coef, alpha * np.sqrt(size) * len(y)
    shrink = 1 / max(block_norms(X.T @ residual, size).max() / strength, 1.0)
    primal = np.sum(residual**2) / 2 + strength * block_norms(coef, size).sum()
    dual = shrink * np.sum(residual * y) - shrink**2 * np.sum(residual**2) / 2
    return (primal - dual) / np.sum(y**2)


def block_norms(values: np.ndarray, size: int) -> np.ndarray:
    return np.linalg.norm(values.reshape(len(values) // size, -1), axis=1)


@dataclass
class MultiTask(Workload):
    """One fit, at `fraction` of the α that selects nothing. Without a `gap`, the peer runs at its default tolerance."""

    fraction: float = 1 / 20
    gap: float | None = None

    peers_may_fall_short = True

    @cached_property
    def centred(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data.values - self.data.values.mean(axis=0), self.data.y - self.data.y.mean(axis=0)

    @cached_property
    def alpha(self) -> float:
        X, y = self.centred
        return self.fraction * block_norms(X.T @ y, 1).max() / len(X)

    def error(self, answer: Any) -> float:
        return block_gap(*self.centred, answer.coef_.T, self.alpha, 1)

    def tolerance(self, name: str) -> float:
        return 1e-10 if name == OURS else self.gap or np.inf

    def cost(self) -> Cost:
        return Cost(flops=self.gram_flops() * self.problem.is_tall)

    @contender(OURS)
    def ours(self) -> Entries:
        yield Entry(partial(fastlr.MultiTaskLasso(self.alpha).fit, self.data.X, self.data.y))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        for power in range(4, 14):
            model = linear_model.MultiTaskLasso(self.alpha, tol=10.0**-power, max_iter=100_000)
            yield Entry(partial(model.fit, self.data.columnwise, self.data.y))


@dataclass
class MultiTaskCV(MultiTask):
    """Five folds and each library's own grid. The gap is that of the final fit."""

    def error(self, answer: Any) -> float:
        return block_gap(*self.centred, answer.coef_.T, answer.alpha_, 1)

    @contender(OURS)
    def ours(self) -> Entries:
        yield Entry(partial(fastlr.MultiTaskLassoCV(cv=5).fit, self.data.X, self.data.y))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        for power in range(4, 14):
            model = linear_model.MultiTaskLassoCV(cv=5, tol=10.0**-power, max_iter=100_000)
            yield Entry(partial(model.fit, self.data.X, self.data.y))


@dataclass
class GroupPath(Workload):
    """100 values of α as for the lasso's path, with no intercept. Each peer is tightened until it reaches `gap`."""

    gap: float = 1e-6
    loosest: int = 11  # adelie's first tolerance, as a power of a tenth

    @property
    def size(self) -> int:
        return next(size for size in (5, 4, 3, 2, 1) if self.problem.columns % size == 0)

    @property
    def groups(self) -> np.ndarray:
        return np.arange(self.problem.columns) // self.size

    @cached_property
    def largest_alpha(self) -> float:
        return block_norms(self.data.values.T @ self.data.y, self.size).max() / np.sqrt(self.size) / self.problem.rows

    @cached_property
    def alphas(self) -> np.ndarray:
        return self.largest_alpha * np.geomspace(1, 1e-3 if self.problem.is_tall else 1e-2, 100)

    def error(self, answer: np.ndarray) -> float:
        points = zip(answer.T, self.alphas, strict=True)
        return max(block_gap(self.data.values, self.data.y, coef, alpha, self.size) for coef, alpha in points)

    def tolerance(self, name: str) -> float:
        return 1e-10 if name == OURS else self.gap

    @contender(OURS)
    def ours(self) -> Entries:
        call = partial(fastlr.lasso_path, self.data.X, self.data.y, alphas=self.alphas, feature_groups=self.groups)
        yield Entry(call, lambda result: result[1])

    @contender("adelie")
    def adelie(self) -> Entries:
        import adelie

        X = self.data.values
        solve = partial(
            adelie.grpnet,
            adelie.matrix.sparse(X.tocsc()) if self.problem.is_sparse else np.asfortranarray(X),
            adelie.glm.gaussian(self.data.y),
            groups=np.arange(0, self.problem.columns, self.size),
            lmda_path=self.alphas,
            intercept=False,
            early_exit=False,
            progress_bar=False,
        )
        for power in range(self.loosest, 21):
            yield Entry(partial(solve, tol=10.0**-power), lambda state: state.betas.toarray().T)


@dataclass
class GroupLasso(GroupPath):
    """One fit, at a twentieth of the α that selects nothing."""

    @cached_property
    def alphas(self) -> np.ndarray:
        return np.array([self.largest_alpha / 20])

    @contender(OURS)
    def ours(self) -> Entries:
        model = fastlr.Lasso(self.alphas[0], feature_groups=self.groups, fit_intercept=False)
        yield Entry(partial(model.fit, self.data.X, self.data.y), lambda fitted: fitted.coef_[:, None])


@dataclass
class GroupPathBesideSkglm(GroupPath):
    """skglm takes a quarter of a minute to compile its solver, so the tiny run does without it."""

    def tiny(self) -> Workload:
        return GroupPath(self.problem.tiny(), self.gap)

    @contender("skglm")
    def skglm(self) -> Entries:
        import skglm

        weights = np.full(self.problem.columns // self.size, np.sqrt(self.size))

        def follow(alphas: np.ndarray, tol: float) -> np.ndarray:
            model = skglm.GroupLasso(self.size, weights=weights, tol=tol, fit_intercept=False, warm_start=True)
            fits = (model.set_params(alpha=alpha).fit(self.data.columnwise, self.data.y) for alpha in alphas)
            return np.column_stack([fit.coef_.copy() for fit in fits])

        follow(self.alphas[:2], 1e-2)  # The first call compiles.
        for power in range(5, 11):
            yield Entry(partial(follow, self.alphas, 10.0**-power))
