"""Regression as a tutorial writes it: the baselines of the benchmarks, and the kernels' twins in the tests.

Every function returns the coefficients and the intercept first. They are slow on purpose, so do not tune them.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def python_gradient_descent(
    X: Floats, y: Floats, learning_rate: float = 0.001, epochs: int = 1000
) -> tuple[Floats, float]:
    """Full-batch descent on the mean squared error, one array element at a time.

    Its gradient has 2/n, so its steps are those of ``GDRegressor(learning_rate=2 * learning_rate)``.
    """
    n_samples, n_features = X.shape
    weights = np.zeros(n_features)
    bias = 0.0
    for _ in range(epochs):
        weight_gradient = np.zeros(n_features)
        bias_gradient = 0.0
        for i in range(n_samples):
            prediction = bias
            for j in range(n_features):
                prediction += weights[j] * X[i, j]
            error = prediction - y[i]
            for j in range(n_features):
                weight_gradient[j] += (2 / n_samples) * error * X[i, j]
            bias_gradient += (2 / n_samples) * error
        weights -= learning_rate * weight_gradient
        bias -= learning_rate * bias_gradient
        if not np.all(np.isfinite(weights)) or np.any(np.abs(weights) > 1e10):
            break
    return weights, float(bias)


def numpy_gradient_descent(
    X: Floats, y: Floats, learning_rate: float = 0.01, epochs: int = 1000
) -> tuple[Floats, float, Floats]:
    """Vectorised full-batch descent on half the mean squared error, and the loss before each step."""
    n_samples, n_features = X.shape
    weights = np.zeros(n_features)
    bias = 0.0
    losses = []
    for _ in range(epochs):
        errors = X @ weights + bias - y
        losses.append(np.mean(errors**2) / 2)
        weights -= learning_rate * (X.T @ errors) / n_samples
        bias -= learning_rate * np.mean(errors)
    return weights, float(bias), np.array(losses)


def normal_equation(X: Floats, y: Floats) -> tuple[Floats, float]:
    """(AᵀA)⁻¹Aᵀy by explicit inverse, where A is X behind a column of ones."""
    design = np.column_stack([np.ones(len(X)), X])
    solution = np.linalg.inv(design.T @ design) @ (design.T @ y)
    return solution[1:], float(solution[0])


def python_lasso(X: Floats, y: Floats, alpha: float, sweeps: int = 1000) -> tuple[Floats, float]:
    """Cyclic coordinate descent from zero on RSS/2n + alpha·‖w‖₁, after centring X and y."""
    n_samples, n_features = X.shape
    x_mean, y_mean = X.mean(axis=0), y.mean()
    centred, residuals = X - x_mean, y - y_mean
    weights = np.zeros(n_features)
    for _ in range(sweeps):
        for j in range(n_features):
            correlation = variance = 0.0
            for i in range(n_samples):
                correlation += centred[i, j] * (residuals[i] + centred[i, j] * weights[j]) / n_samples
                variance += centred[i, j] ** 2 / n_samples
            updated = _soft_threshold(correlation, alpha) / variance if variance else 0.0
            for i in range(n_samples):
                residuals[i] -= centred[i, j] * (updated - weights[j])
            weights[j] = updated
    return weights, float(y_mean - x_mean @ weights)


def python_sgd(
    X: Floats,
    y: Floats,
    learning_rate: float = 0.01,
    epochs: int = 5,
    power_t: float = 0.0,
    l1: float = 0.0,
    l2: float = 0.0,
) -> tuple[Floats, float]:
    """One update per sample, in row order, on RSS/2n + l1·‖w‖₁ + l2·‖w‖²/2.

    Update t has the rate learning_rate / t**power_t. It decays the weights for `l2`, follows the sample's
    gradient, and moves the weights toward zero for `l1`.
    """
    n_samples, n_features = X.shape
    weights = np.zeros(n_features)
    bias = 0.0
    updates = 0
    for _ in range(epochs):
        for i in range(n_samples):
            updates += 1
            rate = learning_rate / updates**power_t
            prediction = bias
            for j in range(n_features):
                prediction += weights[j] * X[i, j]
            error = prediction - y[i]
            for j in range(n_features):
                weights[j] = (1 - rate * l2) * weights[j] - rate * error * X[i, j]
                if l1:
                    weights[j] = _soft_threshold(weights[j], rate * l1)
            bias -= rate * error
    return weights, float(bias)


def _soft_threshold(value: float, threshold: float) -> float:
    if abs(value) <= threshold:
        return 0.0
    return value - threshold if value > 0 else value + threshold
