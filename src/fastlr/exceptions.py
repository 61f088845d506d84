"""The errors and warnings that fastlr raises."""


class ConvergenceWarning(UserWarning):
    """An iterative solver ran out of iterations before it reached its tolerance."""


class DivergenceError(ValueError):
    """Gradient descent diverged because the learning rate is too large for the data."""


class NotFittedError(ValueError, AttributeError):
    """The estimator was used before it was fitted."""


class DataConversionWarning(UserWarning):
    """y came as a column where the estimator takes one 1-D target, and was flattened."""
