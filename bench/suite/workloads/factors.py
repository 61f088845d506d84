"""Frames with factors, their one-hot columns, and panels whose effects are absorbed."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlr
import tables
from suite import fixest, reference
from suite.problems import Problem
from suite.workload import OURS, Entries, Entry, Workload, contender
from suite.workloads.lasso import Penalised, columns_of
from suite.workloads.least_squares import Line, LinearFit, fitting, line_of

FIXEST, PYFIXEST, PYFIXEST_LSMR = "fixest", "pyfixest", "pyfixest, LSMR"


class TableData(NamedTuple):
    """`X` is what the user passes, and `values` has a column for each coefficient."""

    X: Any
    y: np.ndarray
    values: Any
    nbytes: int
    weights: None = None


@dataclass(frozen=True)
class Frame(Problem):
    """Numeric columns, and then factors with so many `levels`. In CSR form, the factors are one-hot columns."""

    form: str = "pandas"
    levels: tuple[int, ...] = ()

    def __str__(self) -> str:
        numeric = f"× {self.columns}" if self.columns else "rows"
        return f"{self.rows:,} {numeric}, factors of " + "/".join(f"{size:,}" for size in self.levels)

    def tiny(self) -> Self:
        return replace(self, rows=400, levels=tuple(range(3, 3 + len(self.levels))))

    def draw(self) -> TableData:
        X, y = tables.frame(self.rows, self.columns, self.levels)
        numeric = X.select_dtypes("number")
        factors = {name: X[name].cat.remove_unused_categories() for name in X.select_dtypes("category")}
        dummies = [reference.one_hot(factor.cat.codes.to_numpy()) for factor in factors.values()]
        values = sparse.hstack([sparse.csr_matrix(numeric.to_numpy(float)), *dummies], "csr")
        if self.is_sparse:
            return TableData(values, y, values, values.data.nbytes + values.indices.nbytes)
        X = numeric.assign(**factors)
        return TableData(X, y, values, int(X.memory_usage(index=False).sum()))


@dataclass(frozen=True)
class Panel(Problem):
    """Numeric columns, and the `effects` to absorb. `source` says how people are assigned to firms."""

    form: str = "pandas"
    source: str = "simple"
    effects: tuple[str, ...] = ("person", "year", "firm")

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns}, {self.source}"

    def tiny(self) -> Self:
        return replace(self, rows=4_000)

    def draw(self) -> TableData:
        X, y = tables.panel(self.rows, self.source, self.columns)
        numeric = list(X.columns[: self.columns])
        X = X[[*numeric, *self.effects]]
        return TableData(X, y, X[numeric].to_numpy(), int(X.memory_usage(index=False).sum()))


@lru_cache(maxsize=2)
def _load(problem: Frame | Panel) -> TableData:
    return problem.draw()


@dataclass
class OnTable(Workload):
    @property
    def data(self) -> TableData:
        return _load(self.problem)

    def gram_flops(self) -> float:
        """Only the numeric columns have to be multiplied."""
        return self.problem.rows * self.problem.columns**2


@dataclass
class FrameRidge(OnTable, LinearFit):
    alpha: float = 1.0

    @cached_property
    def expected(self) -> Line:
        return reference.ridge_from_gram(self.data.values, self.data.y, self.alpha)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model())

    @contender("glum")
    def glum(self) -> Entries:
        from glum import GeneralizedLinearRegressor

        for tol in (None, 1e-8, 1e-12):
            alpha = self.alpha / self.problem.rows
            yield self.entry(GeneralizedLinearRegressor(alpha=alpha, l1_ratio=0, gradient_tol=tol))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        names, numeric = list(self.data.X), self.problem.columns
        steps = ("passthrough", names[:numeric]), (OneHotEncoder(), names[numeric:])
        for tol in (1e-4, 1e-8, 1e-12):
            pipeline = make_pipeline(make_column_transformer(*steps), self.model(linear_model, tol=tol))
            yield self.entry(pipeline, lambda fitted: line_of(fitted[-1]))


@dataclass
class FrameLasso(OnTable, Penalised):
    alpha: float = 1e-3

    def error(self, answer: Line) -> float:
        return self.gap_at(self.alpha, answer)

    def entry(self, model: Any) -> Entry:
        return fitting(model, self.data.X, self.data.y, read=columns_of)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(fastlr.Lasso(self.alpha))

    @contender("glum")
    def glum(self) -> Entries:
        from glum import GeneralizedLinearRegressor

        yield self.entry(GeneralizedLinearRegressor(alpha=self.alpha, l1_ratio=1))


@dataclass
class OneHotFit(OnTable, LinearFit):
    def tolerance(self, name: str) -> float:
        """The target names scikit-learn's default fit as the rival, right or wrong."""
        return np.inf if name == "scikit-learn" else super().tolerance(name)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model())

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.entry(self.model(linear_model))


@dataclass
class Absorb(OnTable):
    """A fit and its table, since the peers always make both. An answer is the coefficients and standard errors.

    The errors are classical, or clustered by one of the effects.
    """

    cluster: str | None = None

    @cached_property
    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        effects = {name: pd.factorize(data.X[name])[0] for name in self.problem.effects}
        return reference.absorbed(data.values, data.y, effects, self.cluster)

    def error(self, answer: Any) -> float:
        return reference.relative_error(answer, self.expected)

    @property
    def formula(self) -> str:
        return f"y~{'+'.join(self.data.X.columns[: self.problem.columns])}|{'+'.join(self.problem.effects)}"

    @contender(OURS)
    def ours(self) -> Entries:
        X, y = self.data.X, self.data.y

        def fit() -> Any:
            model = fastlr.LinearRegression(absorb=list(self.problem.effects)).fit(X, y)
            if self.cluster:
                return model, model.summary(X, y, cov_type="cluster", groups=X[self.cluster])
            return model, model.summary()

        yield Entry(fit, lambda fitted: (fitted[0].coef_, fitted[1].table["std_err"]))

    def feols(self, *demeaners: Any) -> Entries:
        import pyfixest

        vcov = {"CRV1": self.cluster} if self.cluster else "iid"
        fit = partial(pyfixest.feols, self.formula, vcov=vcov, lean=True, store_data=False, copy_data=False)
        small = self.problem.tiny().draw()
        # The first call loads or compiles the solver.
        fit(small.X.assign(y=small.y), demeaner=demeaners[0])
        table = self.data.X.assign(y=self.data.y)
        for demeaner in demeaners:
            yield Entry(partial(fit, table, demeaner=demeaner), lambda fitted: (fitted.coef(), fitted.se()))

    @contender(PYFIXEST)
    def pyfixest(self) -> Entries:
        from pyfixest import MapDemeaner

        yield from self.feols(None, MapDemeaner(fixef_tol=1e-10))

    @contender(PYFIXEST_LSMR)
    def pyfixest_lsmr(self) -> Entries:
        from pyfixest import LsmrDemeaner

        yield from self.feols(LsmrDemeaner(), LsmrDemeaner(fixef_atol=1e-12, fixef_btol=1e-12))

    @contender(FIXEST)
    def fixest(self) -> Entries:
        yield from fixest.entries(self.data.X.assign(y=self.data.y), self.formula, self.cluster, (1e-6, 1e-8, 1e-10))
