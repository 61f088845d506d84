"""An estimator as a notebook shows it."""

import sys
from html import escape
from typing import Any

import numpy as np

from fastlr._reports.table import Table

_MOST_TARGETS = 6


def estimator_html(model: Any, parameters: dict[str, str]) -> str | None:
    """None where scikit-learn is set to show its own estimators as text."""
    if (sklearn := sys.modules.get("sklearn")) is not None and sklearn.get_config()["display"] == "text":
        return None
    is_fitted = model.__sklearn_is_fitted__()
    tables = {"Parameters": Table({"parameter": list(parameters), "value": list(parameters.values())})}
    if is_fitted:
        tables |= {"Coefficients": _coefficients(model)} if hasattr(model, "coef_") else {"Columns": _scales(model)}
    status = "compact" if model.is_compact_ else "fitted" if is_fitted else "not fitted"
    parts = (f"<details><summary>{name}</summary>{table._repr_html_()}</details>" for name, table in tables.items())
    # The classes keep MathJax from typesetting whatever lies between two dollar signs.
    heading = f"<p><code>{escape(repr(model))}</code> <small>{status}</small></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{"".join(parts)}</div>'


def _coefficients(model: Any) -> Table:
    coef = np.atleast_2d(model.coef_)
    lines = np.column_stack([np.broadcast_to(model.intercept_, len(coef)), coef])
    labels = list(getattr(model, "target_labels_", ()))
    names = labels if len(set(labels)) == len(coef) else range(len(coef))
    headings = [f"coef[{name}]" for name in names[:_MOST_TARGETS]] if len(coef) > 1 else ["coef"]
    notes = [f"The first {_MOST_TARGETS} of {len(coef):,} targets."] if len(coef) > _MOST_TARGETS else []
    terms = np.concatenate([["intercept"], model.terms_])
    return Table({"term": terms} | dict(zip(headings, lines, strict=False)), notes=notes)


def _scales(scaler: Any) -> Table:
    columns = {"column": scaler.get_feature_names_out(), "mean": scaler.mean_, "scale": scaler.scale_}
    return Table({name: values for name, values in columns.items() if values is not None})
