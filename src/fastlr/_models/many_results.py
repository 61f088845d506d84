"""What `fit_grouped` and `fit_rolling` return."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Features, Floats, Indices
from fastlr._inputs.data import as_dataset, as_features, labels_of
from fastlr._inputs.label_columns import check_key_order, key_codes, key_names
from fastlr._inputs.names import Labels, check_columns, check_targets, target_names
from fastlr._reports.fitted import check_target_count, column_labels
from fastlr._solvers.many.batches import refuse_infinity
from fastlr._solvers.many.fits import predict_each_row

_PER_FEATURE = ("coef", "std_err")


@dataclass(frozen=True, eq=False, repr=False)
class GroupedFit:
    """What `fit_grouped` returns. Every array has a row for each group, and then for a 2-D y an axis of targets.

    Attributes
    ----------
    groups : ndarray of shape (n_groups,)
        The labels, sorted. With several label columns, each is a tuple.
    coef, std_err : ndarray of shape (n_groups, n_features) or (n_groups, n_targets, n_features)
        A classical standard error is NaN for a coefficient that the group cannot identify, without residual degrees
        of freedom, and for ridge.
    intercept, intercept_std_err, r2 : ndarray of shape (n_groups,) or (n_groups, n_targets)
        R² is what `score` gives on the group's own rows.
    n_obs, rank : ndarray of int
        The rows of positive weight, and the independent columns without the intercept. A group with no such row
        has NaN for a fit.
    feature_names : list of str, or None
    target_names, group_names : list of str, or None
        Of several targets, and of several label columns. A label column without a name goes by its position.
    """

    groups: NDArray[Any]
    coef: Floats
    intercept: Floats
    std_err: Floats
    intercept_std_err: Floats
    r2: Floats
    n_obs: Indices
    rank: Indices
    feature_names: list[str] | None
    _is_numbered: bool = False
    target_names: list[str] | None = None
    group_names: list[str] | None = None

    def predict(self, X: Any, groups: Any) -> Floats:
        """Predicts each row by the fit of its group. A label that was not fitted is an error."""
        features = as_features(X)
        check_key_order(groups, X=X)
        predictions = self._predict(features, groups)
        if not np.isfinite(predictions).all():
            features.refuse_non_finite()
        return predictions

    def residuals(self, X: Any, y: Any, groups: Any) -> Floats:
        """y minus `predict`, in the shape of y. It is NaN where X's row or y is missing, or the group has no fit."""
        data = as_dataset(X, y)
        check_key_order(groups, X=X, y=y)
        check_target_count(data, self.intercept[0].size)
        check_targets(target_names(y), self.target_names, data.n_targets, "y")
        residuals = self._predict(data.X, groups).reshape(data.y.shape)
        with np.errstate(invalid="ignore"):
            np.subtract(data.y, residuals, out=residuals)
        if not np.isfinite(residuals).all():
            refuse_infinity(data)
        return residuals

    def to_pandas(self) -> Any:
        """A frame indexed by group, with the columns ``intercept``, ``coef_<name>``, ``std_err_<name>`` and so on.

        For a 2-D y the columns have two levels, of which the target is the first.
        """
        import pandas as pd

        frame = _frame(self, ["intercept", "coef", "std_err", "intercept_std_err", "r2", "n_obs", "rank"])
        if self.group_names:
            return frame.set_axis(pd.MultiIndex.from_tuples(self.groups.tolist(), names=self.group_names))
        return frame.set_axis(self.groups).rename_axis("group")

    def __repr__(self) -> str:
        return f"GroupedFit(n_groups={len(self.coef)}, {_sizes(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """By position, so that a pickle holds no private name."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def _predict(self, features: Features, groups: Any) -> Floats:
        expected = Labels() if self._is_numbered else self.feature_names
        check_columns(features.n_columns, labels_of(features), self.coef.shape[-1], expected, "GroupedFit")
        labels, codes = key_codes(groups, features.n_rows)
        names, known = key_names(groups) or [], self.group_names or []
        if any(new != old and new in known for new, old in zip(names, known, strict=False)):
            raise ValueError(f"groups has the columns {names}, but the fit had {known}. Pass them in that order.")
        return predict_each_row(features, self.coef, self.intercept, self._places(labels)[codes], None, None)

    def _places(self, labels: NDArray[Any]) -> Indices:
        known = self.groups
        if "M" in (labels.dtype.kind, known.dtype.kind) or "m" in (labels.dtype.kind, known.dtype.kind):
            labels = labels.astype(common := np.result_type(labels, known))
            known = known.astype(common)
        places = {label: place for place, label in enumerate(known.tolist())}
        found = np.array([places.get(label, -1) for label in labels.tolist()], np.intp)
        if found.min() < 0:
            given, fitted = (len(key) if isinstance(key, tuple) else 1 for key in (labels[0], known[0]))
            if given != fitted:
                raise ValueError(
                    f"groups has {given} label(s) for each row, but the fit had {fitted}. Pass the same label columns."
                )
            raise ValueError(f"groups has the label {labels[found.argmin()]}, which has no fit. Drop its rows.")
        return found


@dataclass(frozen=True, eq=False, repr=False)
class RollingFit:
    """What `fit_rolling` returns. Row t of every array belongs to the window that ends at row t of X.

    For a 2-D y, an axis of targets comes next.

    Attributes
    ----------
    coef, std_err : ndarray of shape (n_rows, n_features) or (n_rows, n_targets, n_features)
        Standard errors are as in `GroupedFit`, with the decay counted among the weights. They are NaN in a pickle
        from before they were kept.
    intercept, intercept_std_err, r2 : ndarray of shape (n_rows,) or (n_rows, n_targets)
    n_obs, rank : ndarray of int
        The window's rows of positive weight, and its independent columns without the intercept. Below n_features,
        the window cannot identify every slope, and `coef` is the least-norm choice. It is 0 where there is no fit,
        and -1 in a pickle from before ranks were kept.
    forecast : ndarray of shape (n_rows,) or (n_rows, n_targets)
        Each row as predicted by the fit of the row before it in its group, which has not seen it.
    feature_names, target_names : list of str, or None
    index : pandas.Index or None
        That of X, or else of y.
    """

    coef: Floats
    intercept: Floats
    r2: Floats
    n_obs: Indices
    rank: NDArray[Any]
    forecast: Floats
    feature_names: list[str] | None
    index: Any = None
    std_err: Floats = field(kw_only=True)
    intercept_std_err: Floats = field(kw_only=True)
    target_names: list[str] | None = None

    def to_pandas(self) -> Any:
        """A frame on `index`, with the columns ``intercept``, ``coef_<name>``, ``r2``, ``n_obs``, ``forecast``,
        ``rank``, ``std_err_<name>`` and ``intercept_std_err``. For a 2-D y, the target is a first level above these.
        """
        frame = _frame(self, ["intercept", "coef", "r2", "n_obs", "forecast", "rank", "std_err", "intercept_std_err"])
        return frame if self.index is None else frame.set_axis(self.index)

    def __repr__(self) -> str:
        return f"RollingFit(n_rows={len(self.coef)}, {_sizes(self)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name, shape, unknown in (
            ("rank", self.r2.shape, -1),
            ("std_err", self.coef.shape, np.nan),
            ("intercept_std_err", self.r2.shape, np.nan),
        ):
            if name not in state:
                vars(self)[name] = np.full(shape, unknown)


def _sizes(fits: GroupedFit | RollingFit) -> str:
    return f"n_features={fits.coef.shape[-1]}" + (f", n_targets={fits.coef.shape[1]}" if fits.coef.ndim > 2 else "")


def _frame(fits: GroupedFit | RollingFit, attributes: list[str]) -> Any:
    """Built by position, since two features may share a name."""
    import pandas as pd

    names = column_labels(fits.feature_names, fits.coef.shape[-1])

    def block(attribute: str, target: Any) -> Any:
        labels = [f"{attribute}_{name}" for name in names] if attribute in _PER_FEATURE else [attribute]
        return pd.DataFrame(getattr(fits, attribute)[:, target], columns=labels)

    def of_target(target: Any) -> Any:
        return pd.concat([block(attribute, target) for attribute in attributes], axis=1)

    if fits.coef.ndim == 2:
        return of_target(...)
    targets = fits.target_names or [f"y{target}" for target in range(fits.coef.shape[1])]
    return pd.concat([of_target(target) for target in range(len(targets))], axis=1, keys=targets)
