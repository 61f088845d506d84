"""The four-panel residual plot."""

import textwrap
from typing import Any

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._reports.axes import ACCENT, GUIDE, MAIN, plain_label, pyplot
from fastlr._reports.table import list_names, row_names

# Beyond this many rows, dots hide one another and draw slowly, so the panels show counts on a grid.
_MOST_DOTS = 5000
_GRID = 100
_TREND_BINS = 25
_ROWS_PER_TREND_BIN = 15
_QUANTILES = 600
_ROWS_NAMED = 3
_LABEL_HEIGHT = 0.07  # of the panel


def plot_residuals(
    fitted: Floats, residuals: Floats, leverage: Floats | None, rows: Indices, index: Any, axes: Any
) -> Any:
    """Draws on four axes and returns their figure. `rows` are the positions in the user's data and its `index`."""
    if axes is None:
        _, axes = pyplot().subplots(2, 2, figsize=(10, 7.5), layout="constrained")
    if np.size(axes) != 4:
        raise ValueError(f"axes must hold four Matplotlib axes, as from plt.subplots(2, 2); got {np.size(axes)}.")
    top_left, top_right, bottom_left, bottom_right = np.ravel(axes)
    n_parameters, lone = 0.0, rows[:0]
    if leverage is not None:
        n_parameters, lone = leverage.sum(), rows[leverage == 1]
        # A row that the fit passes through whatever its y says nothing of the noise, and often lies far out.
        is_shown = (leverage < 1) | (np.abs(residuals) > 1e-6 * np.abs(residuals).max())
        if len(lone) and is_shown.any():
            fitted, residuals, leverage, rows = (values[is_shown] for values in (fitted, residuals, leverage, rows))
    standardized = _standardize(residuals, leverage)

    _draw_with_trend(top_left, fitted, residuals)
    top_left.axhline(0, **GUIDE)
    top_left.set(title="Residuals against fitted values", xlabel="Fitted value", ylabel="Residual")

    _draw_quantiles(top_right, standardized)

    _draw_with_trend(bottom_left, fitted, np.sqrt(np.abs(standardized)))
    bottom_left.set(title="Scale-location", xlabel="Fitted value", ylabel="√|standardised residual|")

    if leverage is None:
        _draw_with_trend(bottom_right, rows.astype(np.float64), standardized)
        bottom_right.set(title="Residuals in row order (X is too wide for leverage, or absorbed)", xlabel="Row")
    else:
        free = leverage < 1
        _draw_leverage(bottom_right, leverage[free], standardized[free], rows[free], index, n_parameters)
        if len(lone):
            names = list_names([plain_label(name) for name in row_names(index, lone)], _ROWS_NAMED)
            bottom_right.set_xlabel(f"Leverage\n{textwrap.fill(f'Not shown, with leverage 1: row {names}', 55)}")
    bottom_right.axhline(0, **GUIDE)
    bottom_right.set_ylabel("Standardised residual")
    for ax in np.ravel(axes):  # Long tick labels would run into each other.
        ax.ticklabel_format(scilimits=(-3, 4))
    return top_left.figure


def _standardize(residuals: Floats, leverage: Floats | None) -> Floats:
    """Residuals over their own standard deviations. A row of leverage 1 has none, and stays as it is."""
    scaled = residuals / (np.abs(residuals).max() or 1.0)
    if leverage is not None:
        scaled /= np.sqrt(np.where(leverage < 1, 1 - leverage, 1.0))
    return scaled / (np.sqrt(np.mean(scaled**2)) or 1.0)


def _draw_cloud(ax: Any, x: Floats, y: Floats) -> None:
    if len(x) <= _MOST_DOTS:
        ax.scatter(x, y, s=12, color=MAIN, alpha=0.6 if len(x) < 1000 else 0.3, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap

    (column, x_edges), (row, y_edges) = _grid_cells(x), _grid_cells(y)
    counts = np.bincount(row * _GRID + column, minlength=_GRID**2).reshape(_GRID, _GRID)
    # The palest shade is still plain to see, because a lone row is often the one that matters.
    shades = LinearSegmentedColormap.from_list("rows", ["#9ecae1", MAIN, "#08204a"])
    ax.pcolormesh(x_edges, y_edges, np.ma.log(counts), cmap=shades, rasterized=True)
    ax.use_sticky_edges = False


def _grid_cells(values: Floats) -> tuple[Indices, Floats]:
    low = values.min()
    span = values.max() - low or abs(low) or 1.0
    cells = np.minimum(((values - low) / span * _GRID).astype(np.intp), _GRID - 1)
    return cells, low + span * np.linspace(0, 1, _GRID + 1)


def _draw_with_trend(ax: Any, x: Floats, y: Floats) -> None:
    """The cloud, and the mean of y in slices of x that hold about equally many rows."""
    _draw_cloud(ax, x, y)
    n_bins = min(_TREND_BINS, len(x) // _ROWS_PER_TREND_BIN)
    if n_bins < 2:
        return
    bins = np.searchsorted(np.quantile(x, np.arange(1, n_bins) / n_bins), x)
    counts = np.bincount(bins)
    ax.plot(*(np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (x, y)), color=ACCENT)


def _draw_quantiles(ax: Any, standardized: Floats) -> None:
    from scipy.special import ndtr, ndtri

    count = len(standardized)
    ranks = np.arange(count)
    if count > _MOST_DOTS:
        # Even steps along the normal axis keep every row of the tails and thin out the middle.
        reach = -ndtri(0.5 / count)
        ranks = np.unique((ndtr(np.linspace(-reach, reach, _QUANTILES)) * count).astype(np.intp))
    ax.scatter(ndtri((ranks + 0.5) / count), np.sort(standardized)[ranks], s=12, color=MAIN, linewidths=0)
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.set(title="Normal Q-Q", xlabel="Normal quantile", ylabel="Standardised residual")


def _draw_leverage(
    ax: Any, leverage: Floats, standardized: Floats, rows: Indices, index: Any, n_parameters: float
) -> None:
    """Names the rows with the largest Cook's distance, and draws the curve on which it is 0.5."""
    _draw_cloud(ax, leverage, standardized)
    ax.set(title="Residuals against leverage", xlabel="Leverage", xlim=ax.get_xlim(), ylim=ax.get_ylim())
    if count := min(_ROWS_NAMED, len(rows)):
        named = np.argpartition(standardized**2 * leverage / (1 - leverage), -count)[-count:]
        named = named[np.argsort(standardized[named])]
        _name_points(ax, np.column_stack([leverage[named], standardized[named]]), row_names(index, rows[named]))
    grid = np.linspace(0, np.clip(ax.get_xlim()[1], 1e-12, 1), 200)[1:]
    curve = np.sqrt(0.5 * n_parameters * (1 - grid) / grid)
    if curve[-1] < np.abs(ax.get_ylim()).max():
        ax.plot(grid, -curve, color=ACCENT, linestyle=":")
        ax.plot(grid, curve, color=ACCENT, linestyle=":", label="Cook's distance 0.5")
        ax.legend(fontsize="small", loc="best")


def _name_points(ax: Any, points: Floats, names: list[str]) -> None:
    """`points` are in rising order. Each label gets a height of its own, on the side that has more room."""
    across, up = ax.transLimits.transform(points).T
    steps = _LABEL_HEIGHT * np.arange(len(points))
    heights = np.minimum(np.maximum.accumulate(up - steps), 1 - _LABEL_HEIGHT / 2 - steps[-1]) + steps
    for point, name, x, y in zip(points, names, across, heights, strict=True):
        ax.annotate(
            f"row {plain_label(name)}",
            point,
            (x - 0.04 if x > 0.5 else x + 0.04, y),
            textcoords="axes fraction",
            ha="right" if x > 0.5 else "left",
            va="center",
            fontsize="small",
            arrowprops={"arrowstyle": "-", "color": "0.4", "linewidth": 0.6, "relpos": (float(x > 0.5), 0.5)},
        )
