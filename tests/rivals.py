"""The one-sided oracle: no other coefficients may have a lower objective than a fit's, as `predict` computes it.

Run this file for a long search: ``python tests/rivals.py FIRST_SEED COUNT``.
"""

import pickle
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from sklearn.linear_model import enet_path as sklearn_path

import fastlr
from user_features import Sample, draw_sample

# Of y's variation.
LARGEST_LOSS = 1e-3
LARGEST_TERMS = 1e13


@dataclass
class Task:
    """Minimise the weighted mean of the squared errors, plus 2·l1·‖w‖₁ + l2·‖w‖²."""

    data: Sample
    l1: float
    l2: float
    positive: bool
    fit_intercept: bool

    @property
    def weights(self):
        return np.ones(len(self.data.y)) if self.data.weights is None else self.data.weights

    @property
    def ridge_alpha(self):
        return self.l2 * self.weights.sum()

    @property
    def is_exempt(self):
        """Least squares may leave out what lies within the rounding of a small float."""
        return not (self.l1 or self.l2 or self.positive) and self.data.X.dtype != np.float64

    def model(self):
        options = {"positive": self.positive, "fit_intercept": self.fit_intercept}
        if self.l1:
            return fastlr.ElasticNet(self.l1 + self.l2, l1_ratio=self.l1 / (self.l1 + self.l2), **options)
        return fastlr.Ridge(self.ridge_alpha, **options) if self.l2 else fastlr.LinearRegression(**options)

    def objective(self, coef, intercept):
        model = fastlr.LinearRegression()
        model.coef_, model.intercept_ = np.array(coef, float), float(intercept)
        errors = np.average((self.data.y - model.predict(self.data.X)) ** 2, weights=self.weights)
        return errors + 2 * self.l1 * np.abs(coef).sum() + self.l2 * (coef @ coef)


def _line(model):
    return model.coef_, model.intercept_


def _fit(convert):
    return lambda task, X, y, w: _line(task.model().fit(convert(X), y, w))


def _stream(task, X, y, w):
    model = task.model()
    for rows in np.array_split(np.arange(len(y)), 3):
        model.partial_fit(X[rows], y[rows], None if w is None else w[rows])
    return _line(model)


def _table(task, X, y, w):
    """A pickle holds only the table, however few the rows."""
    return _line(task.model().fit_moments(pickle.loads(pickle.dumps(fastlr.Moments.from_data(X, y, w)))))


def _dask(task, X, y, w):
    import dask
    import dask.array as da

    with dask.config.set(scheduler="synchronous"):
        return _line(task.model().fit(da.from_array(X, chunks=(len(y) // 2, -1)), y, w))


def _group(task, X, y, w):
    options = {"alpha": task.ridge_alpha, "fit_intercept": task.fit_intercept}
    labels = np.append(np.zeros(len(y)), np.ones(5))
    X, y, w = (np.concatenate([values, values[:5]]) for values in (X, y, task.weights))
    fits = fastlr.fit_grouped(X, y, labels, sample_weight=w, **options)
    return fits.coef[0], fits.intercept[0]


def _window(task, X, y, w):
    options = {"alpha": task.ridge_alpha, "fit_intercept": task.fit_intercept}
    size, first = len(y), np.arange(-3, len(y))
    fits = fastlr.fit_rolling(
        X[first], y[first], size, min_periods=int(np.count_nonzero(task.weights)),
        sample_weight=task.weights[first], **options,
    )  # fmt: skip
    return fits.coef[-1], fits.intercept[-1]


def _cv_path(task, X, y, w):
    """The task's penalty is one of several, and need not be the chosen one."""
    steps = np.array([1e4, 1e2, 1, 0.1])
    if task.l1:
        alpha = task.l1 + task.l2
        model = fastlr.ElasticNetCV(alphas=alpha * steps, l1_ratio=task.l1 / alpha, cv=2, positive=task.positive)
    else:
        model = fastlr.RidgeCV(task.ridge_alpha * steps, cv=None if len(y) % 2 else 2)
    model.set_params(fit_intercept=task.fit_intercept).fit(X, y, w)
    return model.coef_path_[:, 2], model.intercept_path_[2]


def _path(task, X, y, w):
    alpha = task.l1 + task.l2
    options = {"l1_ratio": task.l1 / alpha, "positive": task.positive, "sample_weight": w}
    return fastlr.enet_path(X, y, alphas=alpha * np.logspace(4, 0, 9), **options)[1][:, -1], 0.0


def interfaces(task):
    ways = {"array": _fit(np.asarray), "stream": _stream, "table": _table, "dask": _dask, "frame": _fit(pd.DataFrame)}
    if task.data.X.dtype != np.float16:
        ways["sparse"] = _fit(sparse.csr_array)
    if not (task.l1 or task.positive):
        ways |= {"group": _group, "window": _window}
    if task.l1 or (task.l2 and not task.positive):
        ways["cv path"] = _cv_path
    if task.l1 and not task.fit_intercept:
        ways["path"] = _path
    return ways


def rivals(task, rng):
    """Truncated SVDs, other libraries' answers, and our own fits on some of the columns."""
    data, shares = task.data, task.weights / task.weights.sum()
    X, y = data.X.astype(float), data.y
    x_mean, y_mean = shares @ X * task.fit_intercept, shares @ y * task.fit_intercept
    A, b = (X - x_mean) * np.sqrt(shares)[:, None], (y - y_mean) * np.sqrt(shares)
    size = np.sqrt(shares @ X**2)
    size[size == 0] = 1.0
    finest = 8 * np.finfo(data.X.dtype).eps if task.is_exempt else 1e-13
    penalised = np.vstack([A, np.sqrt(task.l2) * np.eye(len(size))]) if task.l2 else A
    padded = np.append(b, np.zeros(len(penalised) - len(b)))

    def candidates():
        yield np.zeros(len(size))
        for scale in (size, np.full(len(size), size.max())):
            left, lengths, right = np.linalg.svd(penalised / scale, full_matrices=False)
            for cut in (1e-2, 1e-4, 1e-7, 1e-10, 0):
                kept = lengths > max(cut, finest) * max(lengths[0], 1.0)
                yield right[kept].T @ (padded @ left[:, kept] / lengths[kept]) / scale
        if task.positive:
            with suppress(RuntimeError):
                yield optimize.nnls(penalised / size + 0.0, padded)[0] / size
        if task.l1:
            alpha = (task.l1 + task.l2) / len(b)
            with warnings.catch_warnings(action="ignore"):
                yield sklearn_path(
                    A, b, alphas=[alpha], l1_ratio=task.l1 / len(b) / alpha, max_iter=100, positive=task.positive
                )[1][:, 0]

    for coef in candidates():
        if not (task.positive and coef.min() < 0):
            yield coef, y_mean - x_mean @ coef
    for share in (0.3, 0.8):
        columns, coef = np.flatnonzero(rng.random(len(size)) < share), np.zeros(len(size))
        if len(columns) and not task.is_exempt:
            coef[columns], intercept = _line(task.model().fit(X[:, columns], y, data.weights))
            yield coef, intercept


def draw_task(rng):
    data = draw_sample(rng)
    strength = 10 ** rng.uniform(-12, -1)
    l1, l2 = [(0, 0), (0, 0), (0, strength**2), (0, strength), (strength, 0), (strength, strength)][rng.integers(6)]
    return Task(data, l1, l2, positive=rng.random() < 0.2, fit_intercept=rng.random() < 0.8)


def losses(seed):
    """The task, and by how much of y's variation the answer from each interface loses to the best rival."""
    rng = np.random.default_rng(seed)
    task = draw_task(rng)
    data = task.data
    ours = {name: way(task, data.X, data.y, data.weights) for name, way in interfaces(task).items()}
    mean = np.average(data.y, weights=task.weights) * task.fit_intercept
    variation = np.average((data.y - mean) ** 2, weights=task.weights)
    size = np.sqrt(np.average(data.X.astype(float) ** 2, 0, task.weights) / variation)
    # With larger terms, the rounding of `predict` decides by luck which objective is lower.
    lines = [*rivals(task, rng), *([] if task.is_exempt else ours.values())]
    best = min(task.objective(*line) for line in lines if np.linalg.norm(line[0] * size) < LARGEST_TERMS)
    return task, {name: (task.objective(*line) - best) / variation for name, line in ours.items()}


def search(first, count):
    warnings.simplefilter("error")
    fits = failures = 0
    for seed in range(first, first + count):
        try:
            task, found = losses(seed)
        except Exception as error:
            failures += 1
            print(seed, repr(error)[:200], flush=True)
            continue
        fits += len(found)
        if lost := {name: float(f"{loss:.2g}") for name, loss in found.items() if not loss <= LARGEST_LOSS}:
            failures += 1
            data = task.data
            print(seed, data.kind, data.X.shape, data.X.dtype, replace(task, data=None), lost, flush=True)
    print(f"{fits:,} fits on {count:,} problems, {failures} of which were lost")
    return failures


if __name__ == "__main__":
    sys.exit(search(int(sys.argv[1]), int(sys.argv[2])) > 0)
