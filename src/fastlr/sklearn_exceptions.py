"""fastlr's exceptions, joined with scikit-learn's of the same name. They are raised where that has been imported."""

import sklearn.exceptions

from fastlr import exceptions


class NotFittedError(exceptions.NotFittedError, sklearn.exceptions.NotFittedError):
    """The estimator was used before it was fitted."""


class ConvergenceWarning(exceptions.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """An iterative solver ran out of iterations before it reached its tolerance."""


class DataConversionWarning(exceptions.DataConversionWarning, sklearn.exceptions.DataConversionWarning):
    """y came as a column where the estimator takes one 1-D target, and was flattened."""
