"""An estimator's fitted state: how it is replaced, checked against new data, and saved."""

import os
from threading import RLock
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Features
from fastlr._inputs.data import as_features, labels_of
from fastlr._inputs.names import Labels, check_columns, labelled_items, name_array
from fastlr._inputs.parameters import parameter_rules, twin_of
from fastlr._inputs.penalty import BY_COLUMN
from fastlr._interop.errors import not_fitted_error
from fastlr._kernels import replace_fit
from fastlr._models.attributes import PER_COLUMN, SCALAR, Attribute, check_shapes, check_whole_fit, fitted
from fastlr._models.keywords import ignored_keywords
from fastlr._models.protocol import Parameterised, default_parameters
from fastlr._models.saving.saveable import Saveable
from fastlr._models.saving.state import State, Unsaved, check_keys
from fastlr._models.saving.stored_levels import encoding_fields, encoding_from

_SECTIONS = {"parameters", "fitted", "settings"}

# Kept outside the estimators, which are pickled and copied.
_LOCKS: WeakKeyDictionary["Estimator", RLock] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _are_items(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(item) is tuple and len(item) == 2 for item in value)


class Estimator(Parameterised, Saveable):
    """The fitted state is the attributes that end in ``_``, which a subclass declares with `fitted`."""

    _attributes: ClassVar[dict[str, Attribute]] = {}

    n_features_in_: int = fitted(int, SCALAR, exported=True)
    feature_names_in_: NDArray[Any] = fitted(str, PER_COLUMN, optional=True, exported=True, predicts=True)
    feature_labels_: NDArray[Any] = fitted(str, PER_COLUMN, (0,), optional=True, predicts=True)
    solver_: str = fitted(str, SCALAR, optional=True)
    is_compact_: bool = fitted(bool, SCALAR, optional=True)

    def compact(self) -> Self:
        """A copy that only predicts, or transforms, and whose pickle is about the size of `coef_`.

        It leaves out the moments, the paths and whatever else inference, plots and `partial_fit` need, and so refuses
        those. A parameter that may be large, such as a splitter, has to be set again before it is fitted afresh.
        """
        from fastlr._models.compact import compact_fit, compact_parameter

        self._check_fitted()
        state, parameters = vars(self).copy(), default_parameters(self.__class__)
        settings = {
            name: compact_parameter(value) if name in parameters else value
            for name, value in state.items()
            if name[-1] != "_"
        }
        fit = compact_fit(self._attributes, {name: value for name, value in state.items() if _is_fitted_name(name)})
        return twin_of(self, settings | fit)

    def to_sklearn(self) -> Any:
        """The fitted scikit-learn estimator that gives the same results, which opens the way to ONNX.

        Options that scikit-learn lacks, such as `standardize`, live on in the coefficients alone, so to refit
        the result is to fit without them. A model with factors gives a pipeline that begins with an encoder.
        """
        from fastlr._interop.export import equivalent

        self._check_fitted()
        exported = {name for name, attribute in self._attributes.items() if attribute.exported}
        return equivalent(self._snapshot(), self._effective_parameters(), exported)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _repr_html_(self) -> str | None:
        from fastlr._reports.notebook import estimator_html

        return estimator_html(self, self._parameter_texts())

    def _effective_parameters(self) -> dict[str, Any]:
        """The parameters, with the values that those left open stand for."""
        return self.get_params()

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise not_fitted_error(self)

    def _refuse_compact(self, caller: str) -> None:
        if self.is_compact_:
            raise ValueError(
                f"{caller} cannot run: this is a compact() copy, which only predicts. Use the model that it came from."
            )

    def _lock(self) -> RLock:
        """`partial_fit` holds this from reading the fit to replacing it, so that no thread undoes another's."""
        return _LOCKS.get(self) or _LOCKS.setdefault(self, RLock())

    def _snapshot(self) -> Self:
        """A twin for whatever reads several attributes, between which another thread could change the fit."""
        return twin_of(self, self.__dict__.copy())

    def _settled(self) -> Self:
        """The same for whatever reads the moments too, which take time to form while `learn_one` is at work."""
        return self._snapshot()

    def _read(self, X: Any) -> Features:
        return as_features(X)

    def _features(self, X: Any) -> Features:
        """X, checked against the columns that this estimator was fitted on."""
        self._check_fitted()
        features = self._read(X)
        self._check_columns(features.n_columns, labels_of(features))
        return features

    def _check_columns(self, n_columns: int, names: list[str] | None) -> None:
        """Refuses columns whose number, names or order differ from those of `fit`."""
        fitted_names = None if names is None else self._fitted_names()
        check_columns(n_columns, names, self._n_fitted_columns(), fitted_names, type(self).__name__)

    def _n_fitted_columns(self) -> int:
        return self.n_features_in_

    def _fitted_names(self) -> list[str] | None:
        if (names := getattr(self, "feature_names_in_", None)) is not None:
            return list(names)
        labels = getattr(self, "feature_labels_", None)
        return None if labels is None else Labels(labels)

    def _replace_fit(self, values: dict[str, Any], names: list[str] | None) -> None:
        """Swaps in a new fitted state in one step, so that no interrupt can leave half of each."""
        if names is not None:
            values["feature_labels_" if type(names) is Labels else "feature_names_in_"] = name_array(names)
        state = self.__dict__
        if "n_features_in_" in state:
            replace_fit(state, values)
        else:
            self.__dict__ = {**state, **values}  # Python reads attributes faster from a plain dict.

    def _sections(self) -> State:
        """Attributes that a user or another library has added go in a section that only pickles keep."""
        parameters = default_parameters(self.__class__)
        sections: State = {"parameters": {}, "fitted": {}, "settings": self._settings}
        for name, value in vars(self._settled()).items():
            if name != "_settings":
                section = "parameters" if name in parameters else "fitted" if _is_fitted_name(name) else "other"
                sections.setdefault(section, {})[name] = value
        if encoding := sections["fitted"].get("encoding_"):
            sections["fitted"]["encoding_"] = encoding_fields(encoding)
        return sections

    @classmethod
    def _from_sections(cls, sections: State) -> Self:
        check_keys(sections, _SECTIONS, "Its sections", optional={"other"})
        if not all(isinstance(section, dict) for section in sections.values()):
            raise ValueError("Its sections must be mappings.")
        defaults = default_parameters(cls)
        # A parameter that a later release added takes its default.
        check_keys(defaults | sections["parameters"], set(defaults), "Its parameters")
        if not all(map(_is_fitted_name, sections["fitted"])):
            raise ValueError("The names of its fitted attributes must end in an underscore.")
        if sections["fitted"].get("encoding_") is not None:
            sections["fitted"]["encoding_"] = encoding_from(sections["fitted"]["encoding_"])
        check_shapes(cls._attributes, sections["fitted"])
        if type(sections["fitted"].get("intercept_")) is float:  # JSON has no NumPy scalars.
            sections["fitted"]["intercept_"] = np.float64(sections["fitted"]["intercept_"])
        for name, value in sections["fitted"].items():
            if isinstance(value, np.ndarray) and not value.flags.aligned:  # As it may be in a network buffer.
                sections["fitted"][name] = value.copy()
        for name in BY_COLUMN:
            if _are_items(items := sections["parameters"].get(name)):
                sections["parameters"][name] = dict(items)
        defaults = {name: value for name, value in defaults.items() if name not in ignored_keywords(cls)}
        estimator = cls.__new__(cls)
        estimator.__dict__ = sections.get("other", {}) | defaults | sections["parameters"] | sections["fitted"]
        if sections["settings"]:
            estimator._settings = sections["settings"]
        return estimator

    def _file_state(self) -> State:
        state = super()._file_state()
        # A file's arrays have no labels, and its mappings reserve the key "type".
        for name in BY_COLUMN:
            value = state["parameters"].get(name)
            if items := labelled_items(value):
                state["parameters"][name] = items
            elif hasattr(value, "__array__") and np.asarray(value).dtype == object:  # It may hold None.
                state["parameters"][name] = np.asarray(value).tolist()
        return state

    def _check_complete(self) -> None:
        for name, _, rule in parameter_rules(self.__class__):  # type: ignore[arg-type]
            if not isinstance(value := getattr(self, name), Unsaved):
                rule.check(name, value)
        self._check_settings()
        if values := {name: value for name, value in vars(self._settled()).items() if _is_fitted_name(name)}:
            check_whole_fit(self._attributes, values)


Estimator.is_compact_ = False
