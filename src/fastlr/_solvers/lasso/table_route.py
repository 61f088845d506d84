"""The route for tall X: every column at once, on the Gram matrix from a table of moments."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.moments.table import MomentTable
from fastlr._kernels import CancellationToken, GramSolver, Matrix
from fastlr._solvers.lasso.arithmetic import dots, row_dots
from fastlr._solvers.lasso.problem import SMALLEST_SAFE_PIVOT, Problem


class TableDesign:
    """If `table` is only a fast one, `read_again` gives the accurate one that the exact route needs."""

    def __init__(
        self, table: MomentTable, fit_intercept: bool, read_again: Callable[[], MomentTable] | None = None
    ) -> None:
        self.table, self.read_again = table, read_again
        self.scales = table.scaled(fit_intercept)
        self.size = 2.5 * self.scales.gram.size
        self.varies = self.scales.gram.diagonal() > 0

    @cached_property
    def _accurate(self) -> MomentTable:
        return self.read_again() if self.read_again else self.table

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        return np.arange(self.table.n_features), self._accurate

    def route(self, problem: Problem, columns: Indices, token: CancellationToken) -> "AllColumns":
        return AllColumns(self, problem, token)


class AllColumns:
    def __init__(self, design: TableDesign, problem: Problem, token: CancellationToken) -> None:
        self.design, self.problem, self.gram = design, problem, design.scales.gram
        self.columns = np.arange(len(self.gram))
        self.solver = GramSolver(token)

    def window(self) -> int:
        return 1000

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        return coefs[0], 0

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices, bool]:
        self.solver.load(self.gram, self.problem.xy, self.problem.penalty, start)
        coefs, iterations, pivots = self.solver.follow(alphas, max_iter, SMALLEST_SAFE_PIVOT)
        return coefs, iterations, pivots[-1] >= SMALLEST_SAFE_PIVOT

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        xy = self.problem.xy
        gradients = xy - dots(coefs, Matrix([self.gram.T]), self.problem.settings.n_jobs)
        return gradients, np.maximum(1 - row_dots(coefs, xy + gradients), 0.0)
