"""Inference and diagnostics, against statsmodels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

import fastlr
from suite.reference import with_ones
from suite.workload import OURS, Cost, Entries, Entry, Formula, contender


@dataclass
class Report(Formula):
    @cached_property
    def design(self) -> np.ndarray:
        return with_ones(self.data.values)

    @cached_property
    def model(self) -> Any:
        return self.fit()

    def fit(self) -> Any:
        return fastlr.LinearRegression().fit(self.data.X, self.data.y)

    def fit_statsmodels(self, **options: Any) -> Any:
        return sm.OLS(self.data.y, self.design).fit(**options)

    def cost(self) -> Cost:
        return Cost(flops=self.gram_flops())


@dataclass
class Summary(Report):
    """A fit and its table. The answer is the standard errors."""

    cov_type: str = "classical"

    def formula(self) -> np.ndarray:
        return self.statsmodels_table().bse

    def statsmodels_table(self) -> Any:
        fitted = self.fit_statsmodels(cov_type=self.cov_type.replace("classical", "nonrobust"))
        # Its statistics are computed on first use.
        _ = fitted.pvalues, fitted.conf_int(), fitted.rsquared_adj, fitted.f_pvalue, fitted.aic
        return fitted

    @contender(OURS)
    def ours(self) -> Entries:
        data = () if self.cov_type == "classical" else (self.data.X, self.data.y)
        yield Entry(lambda: self.fit().summary(*data, cov_type=self.cov_type), lambda s: s.table["std_err"])

    @contender("statsmodels")
    def statsmodels(self) -> Entries:
        yield Entry(self.statsmodels_table, lambda fitted: fitted.bse)


@dataclass
class Interval(Report):
    def formula(self) -> np.ndarray:
        return next(self.statsmodels()).call()

    @contender(OURS)
    def ours(self) -> Entries:
        model, X = self.model, self.data.X
        yield Entry(lambda: model.predict_interval(X))

    @contender("statsmodels")
    def statsmodels(self) -> Entries:
        fitted = self.fit_statsmodels()
        yield Entry(lambda: fitted.get_prediction(self.design).conf_int(obs=True).T)


@dataclass
class Vif(Report):
    def formula(self) -> np.ndarray:
        return np.diag(np.linalg.inv(np.atleast_2d(np.corrcoef(self.data.values, rowvar=False))))

    @contender(OURS)
    def ours(self) -> Entries:
        X = self.data.X
        yield Entry(lambda: fastlr.vif(X), lambda table: table["vif"])

    @contender("statsmodels")
    def statsmodels(self) -> Entries:
        design = self.design
        yield Entry(lambda: [variance_inflation_factor(design, j) for j in range(1, design.shape[1])])

    @contender("NumPy")
    def numpy(self) -> Entries:
        yield Entry(self.formula)


@dataclass
class Influence(Report):
    """Leverage, externally studentized residuals and Cook's distance."""

    def formula(self) -> tuple[np.ndarray, ...]:
        rows, terms = self.design.shape
        projector = self.design @ np.linalg.inv(self.design.T @ self.design)
        leverage = np.einsum("ij,ij->i", projector, self.design)
        residual = self.data.y - projector @ (self.design.T @ self.data.y)
        internal = residual / np.sqrt((1 - leverage) * (residual @ residual) / (rows - terms))
        external = internal * np.sqrt((rows - terms - 1) / (rows - terms - internal**2))
        return leverage, external, internal**2 * leverage / (terms * (1 - leverage))

    @contender(OURS)
    def ours(self) -> Entries:
        model, data = self.model, self.data
        yield Entry(
            lambda: fastlr.influence(model, data.X, data.y),
            lambda table: [table[name] for name in ("leverage", "studentized", "cooks_distance")],
        )

    @contender("statsmodels")
    def statsmodels(self) -> Entries:
        fitted = self.fit_statsmodels()

        def measures() -> tuple[np.ndarray, ...]:
            found = fitted.get_influence()
            return found.hat_matrix_diag, found.resid_studentized_external, found.cooks_distance[0]

        yield Entry(measures)

    @contender("NumPy")
    def numpy(self) -> Entries:
        yield Entry(self.formula)


@dataclass
class Diagnose(Report):
    def formula(self) -> list[float]:
        residual = self.data.y - self.data.values @ self.model.coef_ - self.model.intercept_
        return [
            stats.shapiro(residual[:5000]).pvalue,
            jarque_bera(residual)[1],
            durbin_watson(residual),
            het_breuschpagan(residual, self.design)[1],
        ]

    @contender(OURS)
    def ours(self) -> Entries:
        model, data = self.model, self.data
        yield Entry(
            lambda: fastlr.diagnose(model, data.X, data.y),
            lambda found: [found.shapiro_p, found.jarque_bera_p, found.durbin_watson, found.breusch_pagan_p],
        )

    @contender("statsmodels")
    def statsmodels(self) -> Entries:
        yield Entry(self.formula)
