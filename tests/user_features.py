"""Features as users make them, whose spectra often decay right through the rounding level."""

from dataclasses import dataclass

import numpy as np
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer


def _seed(rng):
    return int(rng.integers(2**31))


def _gamma(rng):
    return 10 ** rng.uniform(-1.5, 1.5)


def _fourier(rng, z, p):
    return RBFSampler(gamma=_gamma(rng), n_components=p, random_state=_seed(rng)).fit_transform(z)


def _nystroem(rng, z, p):
    return Nystroem(gamma=_gamma(rng), n_components=min(p, len(z)), random_state=_seed(rng)).fit_transform(z)


def _kernel(rng, z, p):
    return rbf_kernel(z, rng.random((p, z.shape[1])), gamma=_gamma(rng))


def _tanh(rng, z, p):
    return np.tanh(z @ rng.normal(0, _gamma(rng) ** 0.5, (z.shape[1], p)) + rng.normal(size=p))


def _splines(rng, z, p):
    knots = max(2, p // z.shape[1] - 2)
    return SplineTransformer(knots, degree=int(rng.integers(1, 6))).fit_transform(z)


def _polynomial(rng, z, p):
    degree = min(p, [24, 12, 7][z.shape[1] - 1])
    low, width = [(0, 1), (0, 10), (-1, 2), (1990, 35), (50, 50)][rng.integers(5)]
    return PolynomialFeatures(degree, include_bias=rng.random() < 0.5).fit_transform(low + width * z)


def _spectra(rng, z, p):
    grid, width = np.linspace(0, 1, p), 10 ** rng.uniform(-1.2, 0)
    return rng.choice([0, 1, 100]) + sum(np.exp(-(((grid - centre[:, None]) / width) ** 2)) for centre in z.T)


def _graded(rng, z, p):
    k = min(len(z), p)
    left = np.linalg.qr(np.column_stack([np.sin(6 * z), rng.normal(size=(len(z), k))]))[0][:, rng.permutation(k)]
    return left * np.logspace(0, -rng.uniform(6, 24), k) @ np.linalg.qr(rng.normal(size=(p, k)))[0].T


def _plain(rng, z, p):
    X = rng.normal(size=(len(z), p))
    X[:, rng.integers(p)] = np.sin(6 * z[:, 0])
    return X


def _event_times(rng, z, p):
    X, count = _plain(rng, z, p), rng.integers(1, p + 1)
    shared = rng.normal(size=(len(z), 1)) if rng.random() < 0.5 else rng.uniform(0.5, 2, count)
    X[:, :count] += 10 ** rng.uniform(2, 10) * shared
    return X


def _mixed_units(rng, z, p):
    return _plain(rng, z, p) * 10 ** rng.uniform(-6, 6, p)


def _low_rank(rng, z, p):
    rank = rng.integers(1, p // 2 + 2)
    return _plain(rng, z, rank) @ rng.normal(size=(rank, p))


def _dummies_and_powers(rng, z, p):
    levels = np.column_stack([rng.integers(max(2, p // 2), size=len(z)), rng.integers(3, size=len(z))])
    year = np.round(1990 + 35 * z[:, :1])
    return np.hstack([year ** np.arange(1, rng.integers(2, 8)), OneHotEncoder().fit_transform(levels).toarray()])


def _two_kinds(rng, z, p):
    first, second = (KINDS[name](rng, z, p // 2 + 1) for name in rng.choice(list(KINDS)[:-1], 2))
    return np.hstack([first * 10.0 ** rng.integers(-4, 5), second])


KINDS = {
    "fourier": _fourier,
    "nystroem": _nystroem,
    "kernel": _kernel,
    "tanh": _tanh,
    "splines": _splines,
    "polynomial": _polynomial,
    "spectra": _spectra,
    "graded": _graded,
    "event times": _event_times,
    "mixed units": _mixed_units,
    "low rank": _low_rank,
    "dummies and powers": _dummies_and_powers,
    "two kinds": _two_kinds,
}


@dataclass
class Sample:
    kind: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def draw_sample(rng):
    """From far more columns than rows to the reverse, in each float dtype, with and without heavy weights."""
    kind = str(rng.choice(list(KINDS)))
    n, p = int(10 ** rng.uniform(1, 3.2)), int(10 ** rng.uniform(0.5, 2.4))
    z = rng.random((n, rng.integers(1, 4)))
    X = KINDS[kind](rng, z, p)
    y = rng.choice([0, 5, 1000]) + np.sin(6 * z[:, 0]) + rng.choice([0, 1e-3, 0.1, 0.1, 1]) * rng.normal(size=n)
    dtype = rng.choice([np.float64, np.float64, np.float64, np.float32, np.float16])
    if np.abs(X).max() < float(np.finfo(dtype).max):
        X = X.astype(dtype)
    weights = [None, None, rng.integers(0, 4, n) + (np.arange(n) < 3) * 1.0, 10 ** rng.uniform(-8, 8, n)]
    return Sample(kind, X, y, weights[rng.integers(4)])
