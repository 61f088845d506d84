"""The state in which `learn_one` updates least squares and ridge in place."""

from collections.abc import Hashable
from dataclasses import fields
from typing import Any

from fastlr._core import routes
from fastlr._core.moments.table import MomentTable
from fastlr._kernels import LiveFit
from fastlr._models.moments import Moments

_UNDERSTOOD = {"alpha", "fit_intercept", "standardize", "n_jobs"}
_ROUTES = tuple(
    f"{routes.TABLE}/{route}" for route in (routes.UPDATED_INVERSE, routes.ELIMINATION, routes.DAMPED, routes.TRUNCATED)
)
# The kernel holds the GIL. Beyond the first count it would hold it too long. Beyond the second its elimination is
# slower than that of `partial_fit`, which matters while the rows are so few that each may change the rank.
_MOST_FEATURES = 1024
_MOST_WITH_FEW_ROWS = 128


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
        is_settled = alpha or table.n_rows > 2 * p or getattr(model, "rank_", 0) == p
        if p > (_MOST_FEATURES if is_settled else _MOST_WITH_FEW_ROWS):
            return None
        # Not the constructor's parameters: a subclass may leave some out, or give them other defaults.
        defaults = {field.name: field.default for field in fields(model._fields)}
        if any(getattr(solver, name) is not defaults[name] for name in defaults.keys() - _UNDERSTOOD):
            return None
        if routes.forced - {routes.UPDATED_INVERSE} or ("rank_" in vars(model) and type(model.rank_) is not int):
            return None
        watched = tuple(item for name in defaults for item in (name, getattr(model, name)))
        if not all(isinstance(item, Hashable) for item in watched):  # The kernel would miss a change in place.
            return None
        standardize = getattr(solver, "standardize", False)
        if standardize and not alpha:  # The kernel takes the least norm in X's own units.
            return None
        live = cls(
            table.cells, table.rounding, table.n_rows, alpha, solver.fit_intercept, standardize, watched, _ROUTES
        )
        live.latest = seen
        return live

    def settled(self, state: dict[str, Any]) -> dict[str, Any]:
        """A copy of an estimator's attributes, with the `moments_` of the same moment in place of this."""
        latest = self.latest  # Another thread may replace it with an older one.
        state, table = self.summary(state, latest.n_rows)
        if table:
            latest = self.latest = Moments(MomentTable(*table), latest.names, True)
        if state.get("_live_") is not self:  # Another thread has ended it.
            return state
        del state["_live_"]
        return {"moments_": latest} | state


class LiveMoments:
    """An estimator's `moments_` while it has none of its own. `absent` is what explains that it has none at all."""

    def __init__(self, absent: Any) -> None:
        self.absent = absent

    def __get__(self, estimator: Any, owner: type) -> Moments:
        state = {} if estimator is None else vars(estimator._settled())
        return state.get("moments_") or self.absent.__get__(estimator, owner)
