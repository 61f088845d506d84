"""What a saved state must look like, so that no load gives a model whose parts disagree."""

from numbers import Real
from typing import Any

import numpy as np

from fastlr._inputs.parameters import COUNT, FLAG, is_integer, parameter_rules
from fastlr._models.saving.state import State, Unsaved, check_keys

# One letter per axis, equal wherever it recurs: p features, t targets (no axis if y was 1-D), a alphas,
# r L1 ratios, k folds, e epochs, q features and one more, 0 and 1 those lengths. Spaces separate
# alternatives, "." is a number and "-" is None.
_SHAPES = {
    "coef_": "tp",
    "intercept_": "t",
    "feature_names_in_": "p",
    "feature_labels_": "p 0",
    "target_labels_": "t 0",
    "rank_": ". -",
    "n_iter_": ". t",
    "dual_gap_": ". t",
    "alpha_": ".",
    "l1_ratio_": ".",
    "best_score_": ".",
    "alphas_": "a ra",
    "mse_path_": "ak rak a",
    "coef_path_": "pa tpa",
    "intercept_path_": "a ta",
    "loss_history_": "e",
    "t_": ".",
    "n_averaged_": ".",
    "mean_weight_": ".",
    "column_means_": "q -",
    "column_stds_": "q -",
    "last_iterate_": "q -",
    "mean_": "p -",
    "mean_correction_": "p -",
    "var_": "p -",
    "scale_": "p -",
    "n_samples_seen_": ". p",
}

_LINEAR = {"n_features_in_", "coef_", "intercept_"}
_LASSO = _LINEAR | {"n_iter_", "dual_gap_"}
_CV = _LINEAR | {"alpha_", "alphas_", "mse_path_", "coef_path_", "intercept_path_"}
_DESCENT = _LINEAR | {"n_iter_", "loss_history_"}
_RESUMABLE = {"t_", "n_averaged_", "n_samples_seen_", "mean_weight_", "column_means_", "column_stds_", "last_iterate_"}
_REQUIRED = {
    "LinearRegression": _LINEAR | {"rank_"},
    "Ridge": _LINEAR,
    "Lasso": _LASSO,
    "ElasticNet": _LASSO,
    "RidgeCV": _CV | {"best_score_"},
    "LassoCV": _CV | _LASSO,
    "ElasticNetCV": _CV | _LASSO | {"l1_ratio_"},
    "GDRegressor": _DESCENT,
    "SGDRegressor": _DESCENT | _RESUMABLE,
    "StandardScaler": {"n_features_in_", "mean_", "mean_correction_", "var_", "scale_", "n_samples_seen_"},
}


def check_fitted_state(fitted: State) -> None:
    """The attributes that are present must agree in shape. This holds for pickles and files alike."""
    sizes = {"0": 0, "1": 1}
    if "n_features_in_" in fitted:
        COUNT.check("n_features_in_", fitted["n_features_in_"])
        sizes |= {"p": fitted["n_features_in_"], "q": fitted["n_features_in_"] + 1}
    is_flat = np.ndim(fitted.get("coef_", 0)) < 2
    for name, patterns in _SHAPES.items():
        choices = (patterns.replace("t", "" if is_flat else "t")).split(" ")
        if name == "intercept_" and sizes.get("t", 1) == 1:
            choices = [".", "1"]
        if name in fitted and not any(_fits(fitted[name], pattern, sizes) for pattern in choices):
            raise ValueError(f"The shape of its {name}, {np.shape(fitted[name])}, disagrees with the rest.")
    if "moments_" in fitted:
        moments = fitted["moments_"]
        found = getattr(moments, "n_features", None), getattr(moments, "n_targets", None)
        _require(found == (sizes.get("p"), sizes.get("t", 1)), "Its moments_ do not match its coefficients.")


def check_saved_estimator(kind: type, sections: State) -> None:
    """What a file must hold besides: valid parameters, and all of a fit or none of it."""
    for name, _, rule in parameter_rules(kind):
        if not isinstance(value := sections["parameters"][name], Unsaved):
            rule.check(name, value)
    for name, setting in sections["settings"].items():
        _require(_is_setting(name, setting), f"Its setting {name!r} is not valid.")
    fitted = sections["fitted"]
    if not fitted:
        return
    if missing := _REQUIRED[kind.__name__] - fitted.keys():
        raise ValueError(f"Its fitted attributes lack {', '.join(sorted(missing))}.")
    check_fitted_state(fitted)
    for name, value in fitted.items():
        _require(name not in _SHAPES or _has_right_type(name, value), f"Its {name} holds values of a wrong type.")


def check_moments(fields: State) -> None:
    """The kernels trust these shapes."""
    required = {"cells", "rounding", "exponents", "n_rows", "feature_names", "flat_target"}
    check_keys(fields, required, "Its moments", optional={"feature_labels", "target_labels"})
    cells, names, exponents = fields["cells"], fields["feature_names"], fields["exponents"]
    _require(_is_array(cells, np.float64) and cells.ndim == 3, "Its cells must be a 3-D array of float64.")
    planes, height, width = cells.shape
    n_features, n_targets = height - 2, width - height + 1
    _require(planes == 2 and min(n_features, n_targets) > 0, f"Its cells cannot have the shape {cells.shape}.")
    _require(np.isfinite(cells).all(), "Its cells are not all finite.")
    weight = cells[0, -2, -1]
    _require(weight >= 0 and cells[0, -1, :-1].min() >= 0, "It has a negative weight or sum of squares.")
    n_rows = fields["n_rows"]
    _require(is_integer(n_rows) and n_rows >= 0 and (n_rows > 0) == (weight > 0), "Its n_rows is not valid.")
    FLAG.check("flat_target", fields["flat_target"])
    _require(n_targets == 1 or not fields["flat_target"], "It has several targets, yet says that y was 1-D.")
    rounding = fields["rounding"]
    is_valid = _is_array(rounding, np.float64, n_features) and rounding.min() > 0 and rounding.max() < 1
    _require(is_valid, "Its rounding must hold one small number per feature.")
    is_valid = exponents is None or (_is_array(exponents, np.int64, width) and abs(exponents * 1.0).max() < 4096)
    _require(is_valid, "Its exponents must hold one binary exponent per column.")
    is_valid = names is None or (_is_array(names, object, n_features) and _are_strings(names))
    _require(is_valid, "Its feature_names must hold one string per feature.")
    for key, count in (("feature_labels", n_features), ("target_labels", n_targets)):
        labels = fields.get(key, np.empty(0, object))
        is_valid = _is_array(labels, object) and labels.shape in ((0,), (count,)) and _are_strings(labels)
        _require(is_valid, f"Its {key} must hold one string per column, or none.")


def _fits(value: Any, pattern: str, sizes: dict[str, int]) -> bool:
    """Records the sizes that a match fixes."""
    if value is None or pattern == "-":
        return value is None and pattern == "-"
    shape, axes = np.shape(value), pattern.strip(".")
    if len(shape) != len(axes) or any(sizes.get(axis, n) != n for axis, n in zip(axes, shape, strict=True)):
        return False
    sizes.update(zip(axes, shape, strict=True))
    return True


def _has_right_type(name: str, value: Any) -> bool:
    if name in ("feature_names_in_", "feature_labels_", "target_labels_"):
        return isinstance(value, np.ndarray) and value.ndim == 1 and _are_strings(value)
    numbers = np.asarray(value)
    kinds = "iu" if name in ("rank_", "n_iter_", "t_", "n_averaged_") else "fiu" if numbers.ndim == 0 else "f"
    return value is None or (numbers.dtype.kind in kinds and isinstance(value, np.ndarray | Real))


def _is_setting(name: str, setting: Any) -> bool:
    if name == "output":
        return isinstance(setting, str) and setting in ("default", "pandas", "polars")
    is_request = name in ("fit", "partial_fit", "score") and isinstance(setting, dict)
    return is_request and all(alias is None or isinstance(alias, bool | str) for alias in setting.values())


def _is_array(value: Any, dtype: type, length: int | None = None) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and (length is None or value.shape == (length,))


def _are_strings(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
