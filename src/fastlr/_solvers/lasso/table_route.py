"""The route for tall X: every column at once, on the Gram matrix from a table of moments."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastlr._kernels.lasso_gram import GramSolver
from fastlr._kernels.matrix import Matrix
from fastlr._kernels.pulse import Pulse
from fastlr._solvers.dataset import Floats, Indices
from fastlr._solvers.lasso.arithmetic import dots, row_dots
from fastlr._solvers.lasso.polish import SMALLEST_SAFE_PIVOT, Polisher
from fastlr._solvers.lasso.problem import Problem
from fastlr._solvers.moments.table import MomentTable


class TableDesign:
    """If `table` is only a fast one, `read_again` gives the accurate one that a polish needs."""

    def __init__(
        self, table: MomentTable, fit_intercept: bool, read_again: Callable[[], MomentTable] | None = None
    ) -> None:
        self.table, self.read_again = table, read_again
        self.scales = table.scaled(fit_intercept)
        self.size = 2.5 * self.scales.gram.size
        self.varies = self.scales.gram.diagonal() > 0

    @cached_property
    def accurate_table(self) -> MomentTable:
        return self.read_again() if self.read_again else self.table

    def route(self, problem: Problem, columns: Indices, pulse: Pulse) -> "AllColumns":
        return AllColumns(self, problem, pulse)


class AllColumns:
    def __init__(self, design: TableDesign, problem: Problem, pulse: Pulse) -> None:
        self.design, self.problem, self.gram = design, problem, design.scales.gram
        self.columns = np.arange(len(self.gram))
        self.solver = GramSolver(pulse)

    def window(self) -> int:
        return 1000

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        return coefs[0], 0

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices]:
        problem, settings = self.problem, self.problem.settings
        self.solver.load(self.gram, problem.xy, problem.penalty, start)
        coefs, iterations, pivots = self.solver.follow(alphas, max_iter)
        if pivots.min() < SMALLEST_SAFE_PIVOT:
            polisher = Polisher(self.design.accurate_table, problem.target, settings.fit_intercept, settings.positive)
            for a in np.flatnonzero((pivots < SMALLEST_SAFE_PIVOT) & (iterations < max_iter)):
                coefs[a] = polisher.polish(coefs[a], *problem.strengths(alphas[a], self.columns))
        return coefs, iterations

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        xy = self.problem.xy
        gradients = xy - dots(coefs, Matrix([self.gram.T]), self.problem.settings.n_jobs)
        return gradients, np.maximum(1 - row_dots(coefs, xy + gradients), 0.0)
