"""The public summary of a set of rows."""

from decimal import Decimal
from numbers import Real
from typing import Any, Self

from fastlr._core.data import Dataset, Floats
from fastlr._core.levels.coding import Coding
from fastlr._core.levels.moments import LevelMoments, added
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData
from fastlr._core.moments.kept_rows import copy_of, reweighted, stacked
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.data import as_targets, is_dask, labels_of
from fastlr._inputs.factors import SELECTION, Listed, read_data
from fastlr._inputs.names import Labels, check_added_targets, check_columns, check_targets, name_array, target_names
from fastlr._inputs.parameters import FLAG, JOBS, POSITIVE
from fastlr._inputs.tensors import is_on_device, is_tensor
from fastlr._models.saving.saveable import Saveable
from fastlr._models.saving.state import State, check_keys
from fastlr._models.saving.stored_levels import level_fields, levels_from
from fastlr._models.saving.stored_moments import (
    TABLE_KEYS,
    are_strings,
    require,
    table_fields,
    table_from,
    without_square,
)
from fastlr._solvers.plan import is_wide
from fastlr._solvers.sources import Source


class Moments(Saveable):
    """All that least squares, ridge and the lasso need to know of some rows, in a size set by the columns and levels.

    Make one with `from_data`, merge them with ``+`` or `sum`, and fit with an estimator's `fit_moments`. The
    answer is that of one `fit` on all the rows. ``moments * factor`` multiplies the weight of every row.
    Moments never change, and they pickle and `save`.

    Attributes
    ----------
    n_rows : int
        The number of rows of positive weight.
    weight : float
        Their total weight.
    n_features, n_targets : int
    feature_names : list of str, or None
    terms : list of str
        The columns, with each factor expanded to the levels that occur.
    x_mean, x_std : ndarray of shape (n_terms,)
    y_mean, y_std : float, or ndarray of shape (n_targets,) if y was 2-D

    Examples
    --------
    >>> from fastlr import LinearRegression, Moments
    >>> first = Moments.from_data([[0], [1]], [1, 3])
    >>> second = Moments.from_data([[2], [3]], [5, 7])
    >>> first + second
    Moments(n_rows=4, n_features=1, n_targets=1)
    >>> LinearRegression().fit_moments(first + second).coef_
    array([2.])
    """

    __slots__ = ("_table", "flat_target", "names", "source", "targets")

    def __init__(
        self,
        source: Source,
        names: list[str] | None,
        flat_target: bool,
        targets: list[str] | None = None,
    ) -> None:
        self.source = source
        self._table: MomentTable | None = None
        self.names = names
        self.flat_target = flat_target
        self.targets = targets

    @classmethod
    def from_data(
        cls, X: Any, y: Any, sample_weight: Any = None, *, categorical_features: Any = None, n_jobs: int | None = None
    ) -> "Moments":
        """The moments of X and y, in any form that `fit` takes. The weights of one piece may all be zero.

        `categorical_features` is as for an estimator.
        """
        selection = SELECTION.check("categorical_features", categorical_features)
        listed = selection and {"categorical_features": selection}
        n_jobs = JOBS.check("n_jobs", n_jobs)
        if is_dask(X):
            return dask_moments(X, y, sample_weight, listed, 1)[0]
        if folds := device_moments(X, y, sample_weight, listed, 1):
            return folds[0]
        return moments_of(read_data(X, y, sample_weight, listed, allow_all_zero=True), y, n_jobs)

    @property
    def table(self) -> MomentTable:
        """Of the numeric columns. It is formed on first use where the source is a copy of the rows."""
        if not isinstance(self.source, Dataset):
            return self.source.numeric if isinstance(self.source, LevelMoments) else self.source
        if self._table is None:
            self._table = accurate_moments(self.source, None)
        return self._table

    @property
    def coding(self) -> Coding | None:
        return self.source.coding if isinstance(self.source, LevelMoments) else None

    @property
    def terms(self) -> list[str]:
        if isinstance(self.source, LevelMoments) and self.coding:
            return self.coding.names_of(self.source.terms)
        return list(self.names or (f"x{j}" for j in range(self.n_features)))

    @property
    def feature_names(self) -> list[str] | None:
        return self.names or None

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    @property
    def weight(self) -> float:
        return self.table.weight

    @property
    def n_features(self) -> int:
        return self.coding.n_columns if self.coding else self.source.n_features

    @property
    def n_targets(self) -> int:
        return self.source.n_targets

    @property
    def x_mean(self) -> Floats:
        return self._of_terms(0)

    @property
    def x_std(self) -> Floats:
        return self._of_terms(1)

    @property
    def y_mean(self) -> Any:
        return self._of_targets(self.table.mean)

    @property
    def y_std(self) -> Any:
        return self._of_targets(self.table.std)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        check_columns(other.n_features, other.names, self.n_features, self.names, "Moments")
        check_added_targets(other.n_targets, self.n_targets)
        check_targets(other.targets, self.targets, self.n_targets, "y")
        names, targets = _first_known(self.names, other.names), _first_known(self.targets, other.targets)
        first, second = self.source, other.source
        total: Source
        if self.coding or other.coding:
            total = added(first, second)
        elif (
            isinstance(first, Dataset)
            and isinstance(second, Dataset)
            and is_wide(self.n_rows + other.n_rows, self.n_features)
        ):
            total = stacked(first, second)
        else:
            total = self.table + other.table
        return Moments(total, names, self.flat_target and other.flat_target, targets)

    def __radd__(self, other: object) -> "Moments":
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, factor: float) -> "Moments":
        if not isinstance(factor, Real | Decimal):
            return NotImplemented
        factor, source = POSITIVE.check("The factor of Moments", factor), self.source
        if isinstance(source, LevelMoments):
            source = source.reweighted(factor)
        elif isinstance(source, Dataset) and (rows := reweighted(source, factor)):
            source = rows
        else:
            source = self.table.reweighted(factor)[0]
        return Moments(source, self.names, self.flat_target, self.targets)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"Moments(n_rows={self.n_rows}, n_features={self.n_features}, n_targets={self.n_targets})"

    def _of_terms(self, statistic: int) -> Floats:
        if isinstance(self.source, LevelMoments):
            return self.source.means_and_deviations()[statistic][self.source.terms]
        return (self.table.mean, self.table.std)[statistic][: self.n_features]

    def _of_targets(self, values: Floats) -> Any:
        return float(values[-1]) if self.flat_target else values[-self.n_targets :]

    def _sections(self) -> State:
        known = {"feature_labels" if type(self.names) is Labels else "feature_names": self.names}
        known["target_labels"] = self.targets
        labels = {key: name_array(names) for key, names in known.items() if names is not None}
        fields = {"feature_names": None, "flat_target": self.flat_target} | table_fields(self.table) | labels
        levels = {"levels": level_fields(self.source)} if isinstance(self.source, LevelMoments) else {}
        return {"moments": fields} | levels

    @classmethod
    def _migrated(cls, sections: State, version: int) -> State:
        return sections | {"moments": without_square(sections.get("moments"))} if version == 1 else sections

    @classmethod
    def _from_sections(cls, sections: State) -> Self:
        check_keys(sections, {"moments"}, "Its sections", optional={"levels"})
        fields, labelled = sections["moments"], {"feature_labels", "target_labels"}
        check_keys(fields, {*TABLE_KEYS, "feature_names", "flat_target"}, "Its moments", labelled)
        table = table_from({key: fields[key] for key in TABLE_KEYS})
        source = levels_from(sections["levels"], table) if "levels" in sections else table
        moments = cls(source, None, FLAG.check("flat_target", fields["flat_target"]))
        require(table.n_targets == 1 or not moments.flat_target, "It has several targets, yet says that y was 1-D.")
        if (names := fields["feature_names"]) is not None:
            require(are_strings(names, moments.n_features), "Its feature_names must hold one string per feature.")
            moments.names = list(names)
        for key, count in (("feature_labels", moments.n_features), ("target_labels", table.n_targets)):
            is_valid = key not in fields or are_strings(fields[key], count) or are_strings(fields[key], 0)
            require(is_valid, f"Its {key} must hold one string per column, or none.")
        moments.names = Labels(fields["feature_labels"]) if "feature_labels" in fields else moments.names
        moments.targets = list(fields["target_labels"]) if "target_labels" in fields else None
        return moments


def dask_moments(X: Any, y: Any, sample_weight: Any, listed: Listed | None, n_folds: int) -> list[Moments]:
    """The moments of each contiguous fold of Dask collections, from one pass."""
    from fastlr._interop.dask import dask_fold_tables

    folds = dask_fold_tables(X, y, sample_weight, listed, n_folds)
    return [Moments(fold.table, fold.names, fold.flat_target, target_names(y)) for fold in folds]


def device_moments(X: Any, y: Any, sample_weight: Any, listed: Listed | None, n_folds: int) -> list[Moments] | None:
    """The same of a tall array of numbers on a device. None for any other input."""
    if listed or not is_on_device(X) or X.ndim != 2 or not 0 < n_folds * X.shape[1] < X.shape[0]:
        return None
    from fastlr._interop.device import fold_tables

    if is_wide(*X.shape) or not (tables := fold_tables(X, y, sample_weight, n_folds)):
        return None
    is_flat = (y if is_tensor(y) else as_targets(y)).ndim == 1
    return [Moments(table, None, is_flat, None if is_flat else target_names(y)) for table in tables]


def moments_of(data: Dataset | MixedData, y: Any, n_jobs: int | None) -> Moments:
    """The weights may all be zero. `y` is as the user gave it, with its names."""
    is_flat = data.y.ndim == 1
    source: Source
    if isinstance(data, MixedData):
        source = level_moments(data, n_jobs)
    elif is_wide(data.n_rows, data.n_features) and (data.weights is None or data.weights.any()):
        source = copy_of(data)
    else:
        source = accurate_moments(data, n_jobs)
    return Moments(source, labels_of(data.X), is_flat, None if is_flat else target_names(y))


def _first_known(names: list[str] | None, others: list[str] | None) -> list[str] | None:
    return names if names or others is None else others
