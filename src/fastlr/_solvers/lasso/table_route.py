"""The route for tall X: every column at once, on the Gram matrix from a table of moments."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.design import combinations, dots
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import CancellationToken, GramSolver, Matrix
from fastlr._solvers.lasso.problem import Problem, Stored


class TableDesign:
    """If `table` is only a fast one, `read_again` gives the accurate one that the exact route needs."""

    def __init__(
        self, table: MomentTable, fit_intercept: bool, read_again: Callable[[], MomentTable] | None = None
    ) -> None:
        self.table, self.read_again = table, read_again
        self.scales = table.scaled(fit_intercept)
        self.cost = 75.0 * self.scales.gram.size
        self.varies = self.scales.gram.diagonal() > 0

    @cached_property
    def _accurate(self) -> MomentTable:
        return self.read_again() if self.read_again else self.table

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        return np.arange(self.table.n_features), self._accurate

    def share_gram(self, n_targets: int, n_alphas: int) -> None:
        """The table came with one."""

    def subproblem(self, problem: Problem, columns: Indices, token: CancellationToken) -> "AllColumns":
        return AllColumns(problem, token)

    def columns(self) -> "TableColumns":
        return TableColumns(self.scales.gram)


class TableColumns:
    """Some rows of the whole Gram matrix."""

    epoch_cost, gram_cost = np.inf, 0.0

    def __init__(self, gram: Floats) -> None:
        self.gram = gram

    def assign(self, columns: Indices, changed: Indices) -> None:
        self.columns, self.rows = columns, self.gram[columns]

    def gram_rows(self, places: Indices) -> Floats:
        return self.rows[places].take(self.columns, axis=1)

    def stored(self) -> Stored:
        return stored_gram(self.rows.take(self.columns, axis=1))

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        products = combinations(coefs, Matrix([self.rows.T]), 1)
        return -products, np.einsum("ij,ij->i", coefs, products[:, self.columns])


def stored_gram(gram: Floats) -> Stored:
    return gram.ravel(), None, np.arange(len(gram) + 1) * len(gram), np.zeros(len(gram)), None


class AllColumns:
    """For any design that has its whole Gram matrix."""

    route: str = routes.ACTIVE_SET

    def __init__(self, problem: Problem, token: CancellationToken) -> None:
        self.problem, self.gram = problem, problem.design.scales.gram
        self.columns = np.arange(len(self.gram))
        self.solver = GramSolver(token)

    def window(self) -> int:
        return 1000

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        return coefs[0], 0

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices, bool]:
        self.solver.load(self.gram, self.problem.xy, self.problem.penalty, start)
        coefs, iterations, pivots = self.solver.follow(alphas, max_iter, 1 / INVERTIBLE)
        return coefs, iterations, pivots[-1] >= 1 / INVERTIBLE

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        xy = self.problem.xy
        gradients = xy - dots(coefs, Matrix([self.gram.T]), self.problem.options.n_jobs)
        return gradients, np.maximum(1 - np.einsum("ij,ij->i", coefs, xy + gradients), 0.0)
