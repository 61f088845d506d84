"""Fast linear regression whose default answer is right."""

import importlib as _importlib
import sys as _sys
from typing import TYPE_CHECKING

from fastlr._inputs.parameters import InvalidParameterError
from fastlr._models.descent import GDRegressor
from fastlr._models.elastic_net import ElasticNet, Lasso
from fastlr._models.elastic_net_cv import ElasticNetCV, LassoCV
from fastlr._models.least_squares import LinearRegression, Ridge
from fastlr._models.many import GroupedFit, RollingFit, fit_grouped, fit_rolling
from fastlr._models.moments import Moments
from fastlr._models.multi_task import MultiTaskElasticNet, MultiTaskElasticNetCV, MultiTaskLasso, MultiTaskLassoCV
from fastlr._models.paths import enet_path, lasso_path
from fastlr._models.ridge_cv import RidgeCV
from fastlr._models.saving.saveable import load
from fastlr._models.saving.state import Stateful as _Stateful
from fastlr._models.saving.state import Unsaved, restore
from fastlr._models.scaler import StandardScaler
from fastlr._models.stochastic import SGDRegressor
from fastlr._reports.collinearity import vif
from fastlr._reports.comparison import compare
from fastlr._reports.config import show_config
from fastlr._reports.diagnostics import Diagnostics, diagnose
from fastlr._reports.metrics import mean_squared_error, r2_score, root_mean_squared_error
from fastlr._reports.plots import plot_coef, plot_cv, plot_loss, plot_path
from fastlr._reports.row_influence import influence
from fastlr._reports.summary import Summary
from fastlr._reports.table import Table
from fastlr._reports.wald import WaldTest
from fastlr.c_api import get_include
from fastlr.exceptions import ConvergenceWarning, DataConversionWarning, DivergenceError, NotFittedError

__version__ = "0.1.0"

# Pickles and skops files name these, so they must find them where they will stay.
for _pickled in (
    restore,
    Unsaved,
    InvalidParameterError,
    GroupedFit,
    RollingFit,
    Summary,
    Diagnostics,
    Table,
    WaldTest,
    *(_kind for _kind in list(globals().values()) if isinstance(_kind, type) and _Stateful in _kind.__mro__[1:]),
):
    _pickled.__module__ = __name__
# Version 1 pickles may look for `Unsaved`, `load` and `Moments` in the modules that once held them.
_sys.modules["fastlr._interop.state"] = _sys.modules["fastlr._interop.moments"] = _sys.modules[__name__]

__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "Diagnostics",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "GDRegressor",
    "GroupedFit",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Moments",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "NotFittedError",
    "Ridge",
    "RidgeCV",
    "RollingFit",
    "SGDRegressor",
    "StandardScaler",
    "Summary",
    "Table",
    "WaldTest",
    "compare",
    "diagnose",
    "enet_path",
    "fit_grouped",
    "fit_rolling",
    "get_include",
    "influence",
    "lasso_path",
    "load",
    "mean_squared_error",
    "plot_coef",
    "plot_cv",
    "plot_loss",
    "plot_path",
    "r2_score",
    "root_mean_squared_error",
    "show_config",
    "vif",
]

if TYPE_CHECKING:
    from fastlr import jit as jit
else:

    def __getattr__(name: str) -> object:
        """`fastlr.jit` imports Numba, so it waits for its first use."""
        if name == "jit":
            return _importlib.import_module("fastlr.jit")
        raise AttributeError(f"module 'fastlr' has no attribute {name!r}")
