"""The keywords that only steer scikit-learn's solvers. They are stored, and have no effect.

An estimator inherits its group. The defaults, which are scikit-learn's, stay on the class, and an instance holds
only what it was given, so a fit pays nothing for them.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast, dataclass_transform

Group = TypeVar("Group", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass_transform(eq_default=False, kw_only_default=True)
def ignored(group: Group) -> Group:
    """Lists a group's keywords in `_ignored`, where `with_parameters` finds them."""
    own = {name: getattr(group, name) for name in inspect.get_annotations(group)}
    cast(Any, group)._ignored = ignored_keywords(group) | own
    return group


def ignored_keywords(owner: Any) -> dict[str, Any]:
    """Those of a class or a function, with their defaults."""
    return getattr(owner, "_ignored", {})


@ignored
class LeastSquaresKeywords:
    copy_X: bool = True
    tol: float = 1e-6


@ignored
class RidgeKeywords:
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    random_state: Any = None


@ignored
class RidgeCVKeywords:
    gcv_mode: str | None = None


@ignored
class LassoKeywords:
    precompute: Any = False
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"


@ignored
class LassoCVKeywords(LassoKeywords):
    precompute: Any = "auto"
    verbose: int = False


@ignored
class PathKeywords(LassoCVKeywords):
    Xy: Any = None
    check_input: bool = True
    do_screening: bool = True


@ignored
class SGDKeywords:
    verbose: int = 0
    epsilon: float = 0.1  # Only losses other than the squared error read it.


@ignored
class ScalerKeywords:
    copy: bool = True


def refuse_unknown(keywords: Mapping[str, Any], known: Mapping[str, Any], caller: str) -> None:
    for name in keywords:
        if name not in known:
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")


def signature_with(function: Callable[..., Any], defaults: Mapping[str, Any]) -> inspect.Signature:
    """The signature, with these keywords in place of its ``**``."""
    signature = inspect.signature(function)
    named = {name: p for name, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
    added = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=d) for n, d in defaults.items()]
    return signature.replace(parameters=[*named.values(), *(p for p in added if p.name not in named)])


def with_path_keywords(path: Function) -> Function:
    """For a path function whose signature ends in ``**``. It also takes scikit-learn's older ways to give a count."""
    defaults = ignored_keywords(PathKeywords)

    @wraps(path)
    def call(*arguments: Any, n_alphas: Any = "deprecated", **keywords: Any) -> Any:
        refuse_unknown(keywords, signature.parameters, path.__name__)
        if _is_unset(keywords.get("alphas"), "warn"):
            keywords.pop("alphas", None)
            if not _is_unset(n_alphas, "deprecated"):
                keywords["alphas"] = n_alphas
        return path(*arguments, **keywords)

    signature = signature_with(path, {"n_alphas": "deprecated"} | defaults)
    vars(call).update(__signature__=signature, _ignored=defaults)
    return cast(Function, call)


def _is_unset(value: Any, placeholder: str) -> bool:
    return value is None or (isinstance(value, str) and value == placeholder)
