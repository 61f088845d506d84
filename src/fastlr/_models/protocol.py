"""Parameters, cloning and metadata routing as scikit-learn defines them, without inheriting from it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self, TypeVar, dataclass_transform

from fastlr._models.attributes import fitted
from fastlr._models.keywords import ignored_keywords, refuse_unknown, signature_with

Declared = TypeVar("Declared", bound="type[Parameterised]")

_ROUTED_METHODS = ("fit", "partial_fit", "score")
_METADATA = ("sample_weight", "groups", "coef_init", "intercept_init")


def _defaults(estimator_class: type) -> dict[str, Any]:
    parameters = inspect.signature(estimator_class).parameters.values()
    return {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


# mypy takes a class whose instances may be unhashable to be unhashable itself.
default_parameters: Callable[[Any], dict[str, Any]] = cache(_defaults)


@dataclass_transform(eq_default=False, field_specifiers=(field, fitted))
def with_parameters(*, kw_only: bool = False) -> Callable[[Declared], Declared]:
    """Gives a class the constructor of a dataclass, without making it one.

    Dask hashes and rebuilds a dataclass from its fields alone, which would lose the fit.
    """

    def declare(cls: Any) -> Any:
        hints = {name: hint for name, hint in inspect.get_annotations(cls).items() if name not in cls._attributes}
        body = {name: value for name, value in vars(cls).items() if name in hints} | {"__annotations__": hints}
        holder = type(cls.__name__, (cls._fields,), body | {"__doc__": "The fields."})
        cls._fields = dataclass(init=False, eq=False, repr=False, kw_only=kw_only)(holder)
        for name in hints & vars(cls._fields).keys():
            setattr(cls, name, getattr(cls._fields, name))
        cls.__init__ = _constructor(cls)
        return cls

    return declare


def _constructor(cls: Any) -> Callable[..., None]:
    """Compiled, as a dataclass's is. The ignored keywords come through ``**``, which costs less than naming them."""
    declared = {item.name: item for item in fields(cls._fields)}
    positional = [f"{name}=declared[{name!r}].default" for name, item in declared.items() if not item.kw_only]
    named = [f"{name}=declared[{name!r}].default" for name, item in declared.items() if item.kw_only]
    lines = [
        f"def __init__({', '.join(['self', *positional, *(['*', *named] if named else []), '**keywords'])}):",
        *(f"self.{name} = {name}" for name in declared),
        "if keywords: store(self, keywords)",
    ]

    def store(estimator: Any, keywords: dict[str, Any]) -> None:
        refuse_unknown(keywords, ignored_keywords(cls), cls.__name__)
        for name, value in keywords.items():
            if value is not getattr(estimator, name):  # `clone` spells out every default.
                setattr(estimator, name, value)

    scope: dict[str, Any] = {"__name__": cls.__module__, "declared": declared, "store": store}
    exec("\n    ".join(lines), scope)
    constructor = scope["__init__"]
    constructor.__qualname__ = f"{cls.__qualname__}.__init__"
    constructor.__annotations__ = {name: item.type for name, item in declared.items()} | {"return": None}
    constructor.__signature__ = signature_with(constructor, ignored_keywords(cls))
    return constructor


class Parameterised:
    """A subclass declares its parameters as fields, under `with_parameters`.

    `_settings` holds what `set_fit_request` and its like have chosen. It is replaced and never changed in
    place, so clones can share it.
    """

    _settings: dict[str, Any] = {}  # noqa: RUF012
    _fields: type = object

    def __repr__(self) -> str:
        defaults = default_parameters(self.__class__)
        changed = [
            f"{name}={text}" for name, text in self._parameter_texts().items() if text != repr(defaults.get(name))
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters, by name. None of them is an estimator, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in default_parameters(self.__class__)}

    def set_params(self, **params: Any) -> Self:
        """Changes parameters and returns the estimator. Their values are checked by the next `fit`."""
        known = default_parameters(self.__class__)
        for name in params.keys() - known.keys():
            raise ValueError(
                f"Invalid parameter {name!r} for estimator {self!r}. Valid parameters are: {sorted(known)}."
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Tells scikit-learn's metadata routing what `fit` wants, as in ``sample_weight=True``."""
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """Tells scikit-learn's metadata routing what `partial_fit` wants, where there is one."""
        return self._request("partial_fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Tells scikit-learn's metadata routing what `score` wants, where there is one."""
        return self._request("score", requests)

    def get_metadata_routing(self) -> Any:
        """The requests of every method, for scikit-learn's metadata routing."""
        from fastlr._interop.scikit_learn import metadata_request

        requests = {m: self._default_requests(m) | self._settings.get(m, {}) for m in _ROUTED_METHODS}
        return metadata_request(type(self).__name__, requests)

    def __sklearn_clone__(self) -> Self:
        from fastlr._interop.scikit_learn import clone_parameters

        twin = type(self)(**clone_parameters(self.get_params(deep=False)))
        if self._settings:
            twin._settings = self._settings
        return twin

    def _parameter_texts(self) -> dict[str, str]:
        return {name: _brief(value) for name, value in sorted(self.get_params(deep=False).items())}

    def _check_settings(self) -> None:
        for name, setting in self._settings.items():
            if name in _ROUTED_METHODS and isinstance(setting, dict):
                is_valid = all(alias is None or isinstance(alias, bool | str) for alias in setting.values())
            else:
                is_valid = name == "output" and isinstance(setting, str) and setting in ("default", "pandas", "polars")
            if not is_valid:
                raise ValueError(f"Its setting {name!r} is not valid.")

    def _default_requests(self, method: str) -> dict[str, bool | None]:
        """None makes scikit-learn refuse that metadata until the user says whether it is wanted."""
        accepted = inspect.signature(getattr(self, method)).parameters if hasattr(self, method) else ()
        return {name: None for name in _METADATA if name in accepted}

    def _request(self, method: str, requests: dict[str, Any]) -> Self:
        from fastlr._interop.scikit_learn import checked_requests

        chosen = checked_requests(method, requests, self._default_requests(method))
        self._settings = self._settings | {method: self._settings.get(method, {}) | chosen}
        return self


def _brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 100 else f"{text[:60]} ... {text[-30:]}"
