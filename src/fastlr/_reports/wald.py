"""Joint tests of linear restrictions on a summary's terms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._inputs.names import frame_labels
from fastlr._reports.table import format_number, list_names
from fastlr._solvers.inference.covariance import Covariance


@dataclass(frozen=True, repr=False)
class WaldTest:
    """What `Summary.wald` returns.

    Attributes
    ----------
    f : float
        Wald's statistic over the number of independent restrictions, or NaN if the data cannot test them.
    p : float
        The chance of an F at least this large if the restrictions were true.
    df : (int, int)
        The numerator's degrees of freedom, which count the independent restrictions, and the denominator's, which
        are those of the summary's t tests.

    Examples
    --------
    >>> from fastlr import LinearRegression
    >>> test = LinearRegression().fit([[1], [2], [3], [4]], [1, 3, 2, 5]).summary().wald("x0")
    >>> round(test.f, 3), test.df
    (4.481, (1, 2))
    """

    f: float
    p: float
    df: tuple[int, int]

    def __repr__(self) -> str:
        return f"Wald test: F({self.df[0]}, {self.df[1]}) = {format_number(self.f)}, p = {format_number(self.p)}"


def wald_test(
    covariance: Covariance, names: list[str], factors: Mapping[str, Sequence[str]], terms: Any, values: Any
) -> WaldTest:
    """`names` are the table's terms, and `terms` and `values` the user's."""
    from scipy.special import fdtrc

    restrictions = _restrictions(terms, names, factors)
    values, count = _finite(values, "values must be a number, or one for each restriction"), len(restrictions)
    if values.shape not in ((), (count,)):
        raise ValueError(
            f"values must be a number, or one for each of the {count} restrictions; got shape {values.shape}."
        )
    f, rank = covariance.wald(restrictions, np.broadcast_to(values, count))
    return WaldTest(f, float(fdtrc(rank, covariance.df, f)), (rank, covariance.df))


def _restrictions(terms: Any, names: list[str], factors: Mapping[str, Sequence[str]]) -> Floats:
    if isinstance(terms, str):
        terms = [terms]
    if (labels := frame_labels(terms)) is not None:
        if any(isinstance(label, str) for label in labels) and labels != names:
            raise ValueError(f"The columns of terms must be the table's terms, in its order: {list_names(names)}.")
    elif isinstance(terms, Iterable) and getattr(terms, "ndim", 1) == 1:
        if hasattr(terms, "keys") and any(isinstance(key, str) for key in terms.keys()):  # noqa: SIM118
            raise TypeError("terms cannot be keyed by name. Pass a list of names, or one number for each term.")
        terms = list(terms)
        if not terms:
            raise ValueError("terms is empty, so there is nothing to test.")
        if all(isinstance(term, str) for term in terms):
            positions = [position for term in terms for position in _positions(term, names, factors)]
            return np.equal.outer(positions, np.arange(len(names))).astype(np.float64)
    matrix = _finite(terms, "terms must be a name, a list of names or a matrix of numbers")
    if matrix.ndim not in (1, 2) or matrix.shape[-1] != len(names) or not matrix.size:
        raise ValueError(
            f"A matrix of restrictions needs at least one row, and a column for each of the {len(names)} terms "
            f"({list_names(names)}); got shape {matrix.shape}. To test terms by name, pass their names."
        )
    return np.atleast_2d(matrix)


def _positions(term: str, names: list[str], factors: Mapping[str, Sequence[str]]) -> list[int]:
    if names.count(term) + (term in factors) > 1:
        raise ValueError(f"More than one term is called {str(term)!r}. Rename the column, or pass a matrix.")
    if term in names:
        return [names.index(term)]
    if term not in factors:
        known = f" The factors are {list_names(list(factors))}." if factors else ""
        raise ValueError(f"There is no term {str(term)!r}. The terms are {list_names(names)}.{known}")
    if not factors[term]:
        raise ValueError(f"The factor {str(term)!r} has only its reference level, so there is nothing to test.")
    return [names.index(name) for name in factors[term]]


def _finite(values: Any, rule: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its entries have dtype {array.dtype}")
        array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{rule}: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{rule}, but it has a missing or infinite value.")
    return array
