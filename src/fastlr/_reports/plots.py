"""Plots of a fitted model. Each draws on `ax`, or on a new figure, and returns the axes."""

from typing import Any

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.folds import mean_and_standard_error
from fastlr._inputs.sparse import is_sparse
from fastlr._reports.axes import ACCENT, GUIDE, MAIN, add_legend, axes_or_new, plain_label
from fastlr._reports.fitted import (
    choose_target,
    column_labels,
    feature_labels,
    obstacle_to_inference,
    require_fitted,
)
from fastlr._reports.summary import Summary

_NAMED_PATHS = 10
_MOST_PATHS = 500
_MOST_COEFFICIENTS = 30


def plot_path(model: Any, ax: Any = None, *, target: int | None = None) -> Any:
    """Draws the coefficients against the penalty, and names the ten that are largest at the chosen α.

    A fit with ``standardize=True`` is drawn as its penalty sees it: per standard deviation of each column.

    Parameters
    ----------
    model : RidgeCV, LassoCV or ElasticNetCV, or the result of `lasso_path` or `enet_path`
    ax : matplotlib.axes.Axes, optional
    target : int, optional
        Which column of a 2-D y to draw.

    Examples
    --------
    >>> from fastlr import RidgeCV, plot_path
    >>> model = RidgeCV().fit([[0, 1], [1, 0], [2, 2], [3, 1], [4, 4]], [4, 3, 11, 9, 21])
    >>> plot_path(model).get_title()
    'Coefficient paths'
    """
    if isinstance(model, tuple) and len(model) in (3, 4):
        chosen: Any
        alphas, paths, chosen = np.asarray(model[0]), np.asarray(model[1]), None
        names = column_labels(getattr(model, "terms_", None), paths.shape[-2])
    else:
        paths = _attribute(model, "coef_path_", "plot_path", "RidgeCV, LassoCV or ElasticNetCV")
        alphas, chosen, names = _at_chosen_ratio(model, model.alphas_, 1), model.alpha_, feature_labels(model)
    scale = getattr(model, "scale_", None)
    paths = (paths if scale is None else paths * scale[:, None]).reshape(-1, *paths.shape[-2:])
    order = np.argsort(alphas)
    shown = choose_target(target, len(paths))
    alphas, paths, chosen = alphas[order], paths[shown][:, order], chosen[shown] if np.ndim(chosen) else chosen
    reach = np.abs(paths).max(axis=1)
    sizes = reach if chosen is None else np.abs(paths[:, np.abs(alphas - chosen).argmin()])
    ranked = np.lexsort((-reach, -sizes))
    ranked = ranked[reach[ranked] > 0][:_MOST_PATHS]
    named, others = ranked[:_NAMED_PATHS], ranked[_NAMED_PATHS:]

    ax = _penalty_axes(ax, alphas, chosen)
    if len(others):
        # NaN separates the pieces of one line, which draws far faster than hundreds of lines.
        pieces = np.column_stack([paths[others], np.full(len(others), np.nan)])
        ax.plot(np.tile(np.append(alphas, np.nan), len(others)), pieces.ravel(), color="0.78", linewidth=0.6)
    if len(named):
        lines = ax.plot(alphas, paths[named].T, marker="o" if len(alphas) == 1 else None)
        add_legend(ax, lines, [names[j] for j in named])
    ax.axhline(0, color="0.4", linewidth=0.6)
    left_out = np.count_nonzero(reach) > len(ranked)
    extent = f" (the largest {len(ranked)} of {len(paths):,})" if left_out else ""
    ax.set(title=f"Coefficient paths{extent}", ylabel="Coefficient" if scale is None else "Standardised coefficient")
    return ax


def plot_cv(model: Any, ax: Any = None) -> Any:
    """Draws the cross-validated error against the penalty, with its standard error and the chosen α.

    Parameters
    ----------
    model : RidgeCV, LassoCV or ElasticNetCV
        With several values of `l1_ratio`, the curve is that of the chosen one.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastlr import RidgeCV, plot_cv
    >>> model = RidgeCV().fit([[0, 1], [1, 0], [2, 2], [3, 1], [4, 4]], [4, 3, 11, 9, 21])
    >>> plot_cv(model).get_ylabel()
    'Mean squared error'
    """
    errors = _attribute(model, "mse_path_", "plot_cv", "RidgeCV, LassoCV or ElasticNetCV")
    alphas = _at_chosen_ratio(model, model.alphas_, 1)
    order = np.argsort(alphas)
    errors = _at_chosen_ratio(model, errors, 2).reshape(len(alphas), -1)[order]
    mean, spread = mean_and_standard_error(errors)
    ax = _penalty_axes(ax, alphas[order], None if np.ndim(model.alpha_) else model.alpha_)
    ax.plot(alphas[order], mean, color=MAIN, marker="o" if len(alphas) < 20 else None, label="held-out error")
    if errors.shape[1] > 1:
        band = {"color": MAIN, "alpha": 0.2, "linewidth": 0, "label": "± 1 standard error"}
        ax.fill_between(alphas[order], mean - spread, mean + spread, **band)
    if _spans_decades(mean):
        ax.set_yscale("log")
    ax.legend(frameon=False, fontsize="small")
    ax.set(title="Cross-validation", ylabel="Mean squared error")
    return ax


def plot_loss(model: Any, ax: Any = None) -> Any:
    """Draws the loss at each epoch of gradient descent.

    Parameters
    ----------
    model : GDRegressor or SGDRegressor
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from fastlr import GDRegressor, plot_loss
    >>> plot_loss(GDRegressor().fit([[0], [1], [2]], [1, 3, 6])).get_xlabel()
    'Epoch'
    """
    losses = _attribute(model, "loss_history_", "plot_loss", "GDRegressor or SGDRegressor")
    ax = axes_or_new(ax)
    ax.plot(losses, color=MAIN, marker="o" if len(losses) < 30 else None, markersize=4)
    if _spans_decades(losses):
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    ax.set(title="Training loss", xlabel="Epoch", ylabel="Loss")
    return ax


def plot_coef(model: Any, ax: Any = None, *, target: int | None = None) -> Any:
    """Draws the coefficients, with 95% intervals for a least-squares fit that has standard errors.

    Of more than 30, it shows those with the largest |t|, or without intervals the largest in size.

    Parameters
    ----------
    model : estimator or Summary
        Pass ``model.summary(...)`` for robust intervals or another level.
    ax : matplotlib.axes.Axes, optional
    target : int, optional
        Which column of a 2-D y to draw.

    Examples
    --------
    >>> from fastlr import LinearRegression, plot_coef
    >>> plot_coef(LinearRegression().fit([[1], [2], [3], [4]], [1, 3, 2, 5])).get_title()
    'Coefficients with 95% intervals'
    """
    if not isinstance(model, Summary):
        require_fitted(model, "plot_coef")
        if not obstacle_to_inference(model):
            model = model.summary(target=target)
    if isinstance(model, Summary):
        names, coef, t, low, high = (
            model.table[column][model.has_intercept :] for column in ("term", "coef", "t", "ci_low", "ci_high")
        )
        shown = _largest(np.nan_to_num(t) if np.isfinite(t).any() else coef)
        ax = _draw_coefficients(ax, names, coef, shown, f"Coefficients with {100 * model.level:g}% intervals")
        ax.hlines(np.arange(len(shown)), low[shown], high[shown], color=MAIN)
        return ax
    coef = np.atleast_2d(_attribute(model, "coef_", "plot_coef", "a linear model"))
    coef = coef[choose_target(target, len(coef))]
    return _draw_coefficients(ax, feature_labels(model), coef, _largest(coef), "Coefficients")


def _draw_coefficients(ax: Any, names: Any, coef: Floats, shown: Indices, title: str) -> Any:
    ax = axes_or_new(ax, height=1.4 + 0.24 * max(len(shown), 4))
    faces = np.where(coef[shown] == 0, "white", MAIN).tolist()
    ax.scatter(coef[shown], np.arange(len(shown)), facecolors=faces, edgecolors=MAIN, zorder=3)
    ax.axvline(0, **GUIDE)
    ax.set_yticks(np.arange(len(shown)), [plain_label(names[j]) for j in shown])
    extent = f" ({len(shown)} of {len(coef):,})" if len(shown) < len(coef) else ""
    ax.set(title=title + extent, xlabel="Change in y per unit of the column", ylim=(len(shown) - 0.4, -0.6))
    return ax


def _largest(values: Floats) -> Indices:
    """Every position in order, or if there are too many, those of the largest values, largest first."""
    if len(values) <= _MOST_COEFFICIENTS:
        return np.arange(len(values))
    return np.argsort(-np.abs(values), kind="stable")[:_MOST_COEFFICIENTS]


def _attribute(model: Any, name: str, caller: str, owners: str) -> Floats:
    require_fitted(model, caller)
    if not hasattr(model, name):
        model._refuse_compact(caller)
        if name not in model._attributes:
            raise TypeError(f"{caller} needs {owners}, whose fit has {name}; got {type(model).__name__}.")
    values = getattr(model, name)
    return np.asarray(values.toarray() if is_sparse(values) else values)


def _at_chosen_ratio(model: Any, values: Floats, ndim: int) -> Floats:
    """With several values of l1_ratio, ElasticNetCV's arrays have an axis in front for them."""
    if values.ndim <= ndim:
        return values
    matches = np.flatnonzero(np.ravel(model.l1_ratio) == model.l1_ratio_)
    if len(values) != np.size(model.l1_ratio) or not len(matches):
        raise ValueError("l1_ratio has changed since the model was fitted. Fit it again.")
    return np.asarray(values[matches[0]])


def _penalty_axes(ax: Any, alphas: Floats, chosen: float | None) -> Any:
    ax = axes_or_new(ax)
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.set_xlabel("Penalty α")
    if chosen is not None:
        ax.axvline(chosen, **GUIDE | {"color": ACCENT})
        ax.set_xlabel(f"Penalty α (dashed: chosen, {chosen:.3g})")
    return ax


def _spans_decades(values: Floats) -> bool:
    return bool(len(values) and 0 < 30 * values.min() < values.max())
