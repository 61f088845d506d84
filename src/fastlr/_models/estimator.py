"""An estimator's fitted state: how it is replaced, checked against new data, and saved."""

from typing import Any, Self

import numpy as np

from fastlr._inputs.data import as_features
from fastlr._inputs.names import check_columns, name_array
from fastlr._interop.errors import not_fitted_error
from fastlr._interop.schema import check_fitted_state, check_saved_estimator
from fastlr._interop.state import Saveable, State, check_keys
from fastlr._models.protocol import Parameterised, default_parameters
from fastlr._solvers.dataset import Features

_SECTIONS = {"parameters", "fitted", "settings"}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class Estimator(Parameterised, Saveable):
    """The fitted state is the attributes that end in ``_``."""

    n_features_in_: int

    def to_sklearn(self) -> Any:
        """The fitted scikit-learn estimator that gives the same results, which opens the way to ONNX.

        Options that scikit-learn lacks, such as `standardize`, live on in the coefficients alone, so to refit
        the result is to fit without them.
        """
        from fastlr._interop.export import equivalent

        self._check_fitted()
        return equivalent(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise not_fitted_error(self)

    def _features(self, X: Any) -> Features:
        """X, checked against the columns that this estimator was fitted on."""
        self._check_fitted()
        features = as_features(X)
        self._check_columns(features.n_columns, features.names)
        return features

    def _check_columns(self, n_columns: int, names: list[str] | None) -> None:
        """Refuses columns whose number, names or order differ from those of `fit`."""
        fitted_names = None if names is None else self._fitted_names()
        check_columns(n_columns, names, self._n_fitted_columns(), fitted_names, type(self).__name__)

    def _n_fitted_columns(self) -> int:
        return self.n_features_in_

    def _fitted_names(self) -> list[str] | None:
        names = getattr(self, "feature_names_in_", None)
        return None if names is None else list(names)

    def _replace_fit(self, fitted: dict[str, Any], names: list[str] | None) -> None:
        """Swaps in a new fitted state in one step, so that no interrupt can leave half of each."""
        state = self.__dict__
        if "n_features_in_" in state:
            state = {name: value for name, value in state.items() if name[-1] != "_"}
        if names is not None:
            fitted["feature_names_in_"] = name_array(names)
        self.__dict__ = state | fitted

    def _sections(self) -> State:
        """Attributes that a user or another library has added go in a section that only pickles keep."""
        parameters = default_parameters(self.__class__)
        sections: State = {"parameters": {}, "fitted": {}, "settings": self._settings}
        for name, value in vars(self).items():
            if name != "_settings":
                section = "parameters" if name in parameters else "fitted" if _is_fitted_name(name) else "other"
                sections.setdefault(section, {})[name] = value
        return sections

    @classmethod
    def _from_sections(cls, sections: State) -> Self:
        check_keys(sections, _SECTIONS | ({"other"} & sections.keys()), "Its sections")
        if not all(isinstance(section, dict) for section in sections.values()):
            raise ValueError("Its sections must be mappings.")
        defaults = default_parameters(cls)
        # A parameter that a later release added takes its default.
        check_keys(defaults | sections["parameters"], set(defaults), "Its parameters")
        if not all(map(_is_fitted_name, sections["fitted"])):
            raise ValueError("The names of its fitted attributes must end in an underscore.")
        check_fitted_state(sections["fitted"])
        if type(sections["fitted"].get("intercept_")) is float:  # JSON has no NumPy scalars.
            sections["fitted"]["intercept_"] = np.float64(sections["fitted"]["intercept_"])
        estimator = cls.__new__(cls)
        estimator.__dict__ = sections.get("other", {}) | defaults | sections["parameters"] | sections["fitted"]
        if sections["settings"]:
            estimator._settings = sections["settings"]
        return estimator

    def _check_complete(self) -> None:
        check_saved_estimator(type(self), self._sections())
