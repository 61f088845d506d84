"""Lasso and elastic net. The error is the duality gap as a share of y's variance."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import decomposition, linear_model

import fastlr
import textbook
from suite import glmnet, reference
from suite.workload import OURS, Cost, Entries, Entry, Workload, contender
from suite.workloads.least_squares import Line, fitting


def columns_of(model: Any) -> Line:
    return np.atleast_2d(model.coef_).T, model.intercept_


@dataclass
class Penalised(Workload):
    """An answer is the coefficients, with a column per α or target, and the intercepts.

    With a `gap`, each peer's tolerance is tightened until it gets there. Without, its default counts.
    """

    gap: float | None = None
    l1_ratio: float = 1.0
    intercept: bool = True
    from_default: bool = False  # Begin at each peer's default, where a tight tolerance might take minutes.

    def gap_at(self, alphas: Any, answer: Line) -> float:
        return reference.duality_gap(self.data, alphas, *answer, centre=self.intercept, l1_ratio=self.l1_ratio)

    def tolerance(self, name: str) -> float:
        return 1e-10 if name == OURS else self.gap or np.inf


@dataclass
class Descent(Penalised):
    """What one α and a path have in common."""

    @property
    def alphas(self) -> np.ndarray:
        raise NotImplementedError

    def error(self, answer: Line) -> float:
        return self.gap_at(self.alphas, answer)

    @cached_property
    def largest_alpha(self) -> float:
        return reference.largest_alpha(self.data, self.intercept) / self.l1_ratio

    def tolerances(self, default: float, guess: float) -> Iterator[float]:
        """A peer's default, or else ever smaller values from a `guess` at what a gap of 1e-6 needs."""
        if self.from_default:
            return (default / 10**k for k in range(10))
        return (guess * self.gap * 1e6 / 10**k for k in range(8)) if self.gap else iter([default])

    @contender("adelie")
    def adelie(self) -> Entries:
        import adelie

        if self.problem.targets > 1:
            return
        X = self.data.values
        X = adelie.matrix.sparse(X.tocsc()) if sparse.issparse(X) else np.asfortranarray(X)
        solve = partial(
            adelie.grpnet,
            X,
            adelie.glm.gaussian(self.data.y, weights=self.data.weights),
            alpha=self.l1_ratio,
            lmda_path=self.alphas,
            intercept=self.intercept,
            early_exit=False,
            progress_bar=False,
        )
        for tol in self.tolerances(1e-7, guess=1e-11):
            yield Entry(partial(solve, tol=tol), lambda state: (state.betas.toarray().T, state.intercepts))

    @contender("glmnet")
    def glmnet(self) -> Entries:
        # glmnet rescales y, which changes the balance of an elastic net's two penalties.
        if self.l1_ratio == 1 and self.problem.targets == 1 and self.problem.columns > 1:
            yield from glmnet.entries(self.data, self.alphas, self.intercept, self.tolerances(1e-7, 1e-11))

    def estimator(self, library: Any, **options: Any) -> Any:
        options |= {"alpha": self.alphas[-1], "fit_intercept": self.intercept}
        if self.l1_ratio == 1:
            return library.Lasso(**options)
        return library.ElasticNet(l1_ratio=self.l1_ratio, **options)

    @property
    def is_plain(self) -> bool:
        return self.problem.targets == 1 and not self.problem.weighted


@dataclass
class Lasso(Descent):
    """One fit, at `fraction` of the α that selects nothing. `tol` loosens fastlr's default."""

    fraction: float = 1 / 20
    tol: float = 1e-10

    def tolerance(self, name: str) -> float:
        return self.tol if name == OURS else super().tolerance(name)

    @cached_property
    def alphas(self) -> np.ndarray:
        return np.array([self.largest_alpha * self.fraction])

    def entries(self, library: Any, guess: float, **options: Any) -> Entries:
        data = self.data
        for tol in self.tolerances(1e-4, guess):
            model = self.estimator(library, tol=tol, **options)
            yield fitting(model, data.columnwise, data.y, data.weights, columns_of)

    @contender(OURS)
    def ours(self) -> Entries:
        data = self.data
        yield fitting(self.estimator(fastlr, tol=self.tol), data.X, data.y, data.weights, columns_of)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield from self.entries(linear_model, guess=1e-6, max_iter=100_000)

    @contender("scikit-learn, Gram")
    def precomputed(self) -> Entries:
        if self.problem.is_tall and not self.problem.is_sparse:
            yield from self.entries(linear_model, guess=1e-6, max_iter=100_000, precompute=True)

    @contender("skglm")
    def skglm(self) -> Entries:
        import skglm

        if self.is_plain:
            # The first call compiles.
            next(self.entries(skglm, guess=1e-4, max_iter=1)).call()
            yield from self.entries(skglm, guess=1e-4)

    @contender("celer")
    def celer(self) -> Entries:
        import celer

        if self.is_plain:
            yield from self.entries(celer, guess=1e-6)


@dataclass
class SparseCoding(Lasso):
    """Each target is a signal, and the columns are a dictionary's atoms."""

    intercept: bool = False

    @contender("sparse_encode")
    def sparse_encode(self) -> Entries:
        signals, atoms = np.ascontiguousarray(self.data.y.T), np.ascontiguousarray(self.data.values.T)
        for algorithm in ("lasso_cd", "lasso_lars"):
            options = {"algorithm": algorithm, "alpha": self.alphas[0] * self.problem.rows}
            yield Entry(partial(decomposition.sparse_encode, signals, atoms, **options), lambda code: (code.T, 0.0))


@dataclass
class TextbookLasso(Lasso):
    @contender("pure Python")
    def pure_python(self) -> Entries:
        for sweeps in (10, 15, 20, 30, 50, 100):
            call = partial(textbook.python_lasso, self.data.X, self.data.y, self.alphas[0], sweeps)
            yield Entry(call, lambda line: (line[0][:, None], line[1]))


def _path_of(result: tuple) -> Line:
    return result[1], 0.0


@dataclass
class Path(Descent):
    """100 values of α, down to a thousandth of the largest, or to a hundredth for wide data."""

    intercept: bool = False

    @cached_property
    def alphas(self) -> np.ndarray:
        return self.largest_alpha * np.geomspace(1, 1e-3 if self.problem.is_tall else 1e-2, 100)

    def entry(self, function: Any, X: Any, *arguments: Any, **options: Any) -> Entry:
        return Entry(partial(function, X, self.data.y, *arguments, alphas=self.alphas, **options), _path_of)

    @contender(OURS)
    def ours(self) -> Entries:
        if self.l1_ratio == 1:
            yield self.entry(fastlr.lasso_path, self.data.X)
        else:
            yield self.entry(fastlr.enet_path, self.data.X, l1_ratio=self.l1_ratio)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        path = partial(linear_model.enet_path, l1_ratio=self.l1_ratio, max_iter=100_000)
        for tol in self.tolerances(1e-4, guess=1e-6):
            yield self.entry(path, self.data.columnwise, tol=tol)

    @contender("skglm")
    def skglm(self) -> Entries:
        import skglm

        # The first call compiles.
        self.entry(self.estimator(skglm, max_iter=1).path, self.data.columnwise).call()
        for tol in self.tolerances(1e-4, guess=1e-6):
            yield self.entry(self.estimator(skglm, tol=tol).path, self.data.columnwise)

    @contender("celer")
    def celer(self) -> Entries:
        from celer import celer_path

        path = partial(celer_path, l1_ratio=self.l1_ratio, prune=True, max_iter=100)
        for tol in self.tolerances(1e-6, guess=1e-6):
            yield self.entry(path, self.data.columnwise, "lasso", tol=tol)


@dataclass
class LassoCV(Penalised):
    """Five folds and each library's own grid. The gap is that of the final fit."""

    def search(self, library: Any, X: Any, **options: Any) -> Entry:
        if self.l1_ratio == 1:
            model = library.LassoCV(cv=5, **options)
        else:
            model = library.ElasticNetCV(cv=5, l1_ratio=self.l1_ratio, **options)
        return fitting(model, X, self.data.y, self.data.weights, read=lambda fitted: fitted)

    def error(self, answer: Any) -> float:
        return self.gap_at(answer.alpha_, columns_of(answer))

    def cost(self) -> Cost:
        return Cost(flops=self.gram_flops() * self.problem.is_tall)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.search(fastlr, self.data.X)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.search(linear_model, self.data.X)
