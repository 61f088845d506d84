"""What every estimator shares: parameters, fitted state and scikit-learn's protocol."""

import inspect
from functools import cache
from typing import Any, Self

from fastlr._inputs.names import check_columns, name_array
from fastlr._interop.errors import not_fitted_error
from fastlr._solvers.dataset import Features


@cache
def _defaults(estimator_class: type) -> dict[str, Any]:
    parameters = inspect.signature(estimator_class).parameters.values()
    return {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


class Estimator:
    """A subclass is a dataclass of its parameters. Its fitted state is its attributes that end in ``_``."""

    n_features_in_: int

    def __init_subclass__(cls) -> None:
        # `dataclass` would otherwise give each subclass a repr that lists every parameter.
        if "__repr__" not in vars(cls):
            cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        defaults = _defaults(self.__class__)
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters, by name. None of them is an estimator, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in _defaults(self.__class__)}

    def set_params(self, **params: Any) -> Self:
        """Changes parameters and returns the estimator. Their values are checked by the next `fit`."""
        known = _defaults(self.__class__)
        for name in params.keys() - known.keys():
            raise ValueError(
                f"Invalid parameter {name!r} for estimator {self!r}. Valid parameters are: {sorted(known)}."
            )
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise not_fitted_error(self)

    def _check_columns(self, features: Features) -> None:
        """Refuses columns whose number, names or order differ from those of `fit`."""
        fitted_names = getattr(self, "feature_names_in_", None)
        check_columns(features.n_columns, features.names, self.n_features_in_, fitted_names, type(self).__name__)

    def _replace_fit(self, fitted: dict[str, Any], names: list[str] | None) -> None:
        """Swaps in a new fitted state in one step, so that no interrupt can leave half of each."""
        state = self.__dict__
        if "n_features_in_" in state:
            state = {name: value for name, value in state.items() if name[-1] != "_"}
        if names is not None:
            fitted["feature_names_in_"] = name_array(names)
        self.__dict__ = state | fitted
