"""Errors and warnings that are also scikit-learn's, in a process that has imported it.

Only such a process can catch or filter scikit-learn's classes, so no other pays for the import.
"""

import sys
import warnings
from types import ModuleType

from fastlr import exceptions


def _classes() -> ModuleType:
    if sys.modules.get("sklearn.exceptions") is None:
        return exceptions
    from fastlr import sklearn_exceptions

    return sklearn_exceptions


def not_fitted_error(estimator: object) -> Exception:
    name = type(estimator).__name__
    return _classes().NotFittedError(f"This {name} instance is not fitted yet. Call 'fit' first.")


def warn_unconverged(message: str) -> None:
    """Raises a ConvergenceWarning that points at the user's call."""
    warnings.warn(message, _classes().ConvergenceWarning, stacklevel=_user_level())


def warn_column_target() -> None:
    message = "A column-vector y was passed when a 1d array was expected. It was flattened; pass y.ravel()."
    warnings.warn(message, _classes().DataConversionWarning, stacklevel=_user_level())


def _user_level() -> int:
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastlr."):
        level, frame = level + 1, frame.f_back
    return level
