"""The state in which `learn_one` updates least squares and ridge in place."""

from typing import Any

from fastlr._core import routes
from fastlr._core.moments.table import MomentTable
from fastlr._kernels import LiveFit
from fastlr._models.keywords import ignored_keywords
from fastlr._models.moments import Moments
from fastlr._models.protocol import default_parameters

_UNDERSTOOD = {"alpha", "fit_intercept", "standardize", "n_jobs"}
_ROUTES = tuple(f"{routes.TABLE}/{route}" for route in (routes.UPDATED_INVERSE, routes.ELIMINATION, routes.DAMPED))
# The kernel holds the GIL. Beyond the first count it would hold it too long, and beyond the second its way with
# dependent columns is slower than that of `partial_fit`.
_MOST_FEATURES = 1024
_MOST_WITH_DEPENDENCIES = 128


class Live(LiveFit):
    """It stands in an estimator's `_live_`, in place of `moments_`, which it forms when they are read."""

    __slots__ = ("latest",)

    latest: Moments

    @classmethod
    def of(cls, model: Any, solver: Any, seen: Moments) -> "Live | None":
        """For a model that has been fitted to these moments, and its checked copy. None if it needs `partial_fit`."""
        table, alpha, p = seen.source, getattr(solver, "alpha", 0.0), seen.n_features
        if not (type(table) is MomentTable and table.exponents is None and seen.flat_target and type(alpha) is float):
            return None
        if p > (_MOST_FEATURES if alpha or getattr(model, "rank_", p) == p else _MOST_WITH_DEPENDENCIES):
            return None
        defaults = default_parameters(type(model))
        names = defaults.keys() - ignored_keywords(model).keys()
        if any(getattr(solver, name) is not defaults[name] for name in names - _UNDERSTOOD):
            return None
        if routes.forced - {routes.UPDATED_INVERSE} or ("rank_" in vars(model) and type(model.rank_) is not int):
            return None
        watched = tuple(item for name in names for item in (name, getattr(model, name)))
        standardize = getattr(solver, "standardize", False)
        live = cls(
            table.cells, table.rounding, table.n_rows, alpha, solver.fit_intercept, standardize, watched, _ROUTES
        )
        live.latest = seen
        return live

    def moments(self) -> Moments:
        if self.latest.n_rows != self.n_rows:
            self.latest = Moments(MomentTable(*self.summary()), self.latest.names, True)
        return self.latest


class LiveMoments:
    """An estimator's `moments_` while it has none of its own. `absent` is what explains that it has none at all."""

    def __init__(self, absent: Any) -> None:
        self.absent = absent

    def __get__(self, estimator: Any, owner: type) -> Moments:
        state = {} if estimator is None else vars(estimator)
        if (live := state.get("_live_")) is not None:
            return live.moments()
        # Another thread may have ended the live state since Python looked.
        return state.get("moments_") or self.absent.__get__(estimator, owner)
