"""How much each row sways a least-squares fit."""

import math
from typing import Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._inputs.pairing import first_index
from fastlr._reports.fitted import PERFECT_FIT, as_terms, basis_of, refuse_absorbed, regression_of, training_data
from fastlr._reports.table import Table, format_number, list_names, row_names
from fastlr._solvers.inference.classical import Regression
from fastlr._solvers.inference.rows import measure_influence


def influence(model: Any, X: Any, y: Any, *, sample_weight: Any = None, target: int | None = None) -> Table:
    """What leaving out each training row would do to the fit, in closed form.

    Parameters
    ----------
    model : LinearRegression
        Without `absorb`.
    X, y, sample_weight
        As they went to ``fit``.
    target : int, optional
        Which column of a 2-D y to report on.

    Returns
    -------
    Table
        A row for each row of X: its ``leverage`` (the diagonal of the hat matrix), its residual ``studentized``
        by the fit without it, and its ``cooks_distance``. A row of weight 0 has 0, NaN and 0. A pandas index is
        kept, and names the rows.

    Examples
    --------
    >>> from fastlr import LinearRegression, influence
    >>> X, y = [[1], [2], [3], [4], [10]], [1, 3, 2, 4, 0]
    >>> influence(LinearRegression().fit(X, y), X, y)["leverage"]
    array([0.38, 0.28, 0.22, 0.2 , 0.92])
    """
    refuse_absorbed(model, "influence", "Fit again, and ")
    fit = regression_of(model, basis_of(model, "influence"), target)
    data = as_terms(model, training_data(model, X, y, sample_weight, "influence"))
    leverage, studentized, cooks = measure_influence(fit, data, model.n_jobs)
    columns = {"leverage": leverage, "studentized": studentized, "cooks_distance": cooks}
    index = first_index(X, y)
    return Table(columns, notes=_notes(fit, leverage, cooks, index), index=index)


def _notes(fit: Regression, leverage: Floats, cooks: Floats, index: Any) -> list[str]:
    notes = [
        f"Leverage is how unusual a row's X is; the average is {format_number(fit.basis.size / fit.n_rows)}.",
        "A studentized residual beyond ±3 marks an unusual y.",
    ]
    if fit.is_perfect:
        return [notes[0], f"{PERFECT_FIT}, so the other two columns are not defined."]
    row = int(cooks.argmax())
    if math.isnan(cooks[row]):
        row = int(np.fmax(cooks, 0.0).argmax())
    notes.append(
        "Cook's distance is how far the fit moves without the row; look at rows above 0.5. "
        f"The largest is {format_number(float(cooks[row]))}, in row {row_names(index, [row])[0]}."
    )
    if fit.df_resid == 1:
        notes.append("Without any one row the fit is perfect, so residuals cannot be studentized.")
    if leverage[leverage.argmax()] == 1:
        alone = row_names(index, np.flatnonzero(leverage == 1))
        notes.append(
            f"Rows of leverage 1: {list_names(alone)}. The fit passes through each whatever its y, as for the "
            "only row of a category or an extreme X, so their other two columns are NaN."
        )
    return notes
