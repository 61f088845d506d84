"""The moments of factors and a fit's encoding as plain values, and back. The kernels trust what passes here."""

from typing import Any

import numpy as np

from fastlr._core.levels.coding import RENDERED_DTYPES, Coding, Levels
from fastlr._core.levels.encoding import Absorbed, Effects, Encoding
from fastlr._core.levels.moments import LevelMoments, padded
from fastlr._core.levels.pairs import regrouped
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.parameters import is_integer, is_number
from fastlr._models.saving.state import State, check_keys
from fastlr._models.saving.stored_moments import are_strings, is_array, require, table_fields, table_from


def level_fields(moments: LevelMoments) -> State:
    assert moments.coding
    return {
        "coding": _coding_fields(moments.coding),
        "sums": moments.sums[:, :, : moments.ones + 1].copy(),
        "counts": moments.counts,
        "n_partners": np.concatenate([np.diff(block.starts) for block in moments.pairs]).astype(np.int64),
        "partners": np.concatenate([block.columns for block in moments.pairs], dtype=np.int64),
        "totals": np.concatenate([block.totals for block in moments.pairs]),
    }


def levels_from(fields: Any, numeric: MomentTable) -> LevelMoments:
    check_keys(fields, {"coding", "sums", "counts", "n_partners", "partners", "totals"}, "Its levels")
    coding, width = _coding_from(fields["coding"]), sum(numeric.shape) + 1
    n_levels, spans = coding.n_levels, list(coding.spans.values())
    require(coding.n_numeric == numeric.n_features, "Its factors do not match its numeric columns.")
    sums, counts = np.zeros((n_levels, 2, padded(width))), _numbers(fields, "counts", (n_levels,))
    sums[:, :, :width] = _numbers(fields, "sums", (n_levels, 2, width))
    is_valid = all(counts[span.start : span.stop].sum() == numeric.n_rows for span in spans)
    require(is_valid and counts.min() >= 0 and sums[:, 0, width - 1].min() >= 0, "Its levels' counts are not valid.")
    n_partners, partners = fields["n_partners"], fields["partners"]
    is_valid = is_array(n_partners, np.int64, n_levels) and 0 <= n_partners.min() <= n_partners.max() <= n_levels
    require(is_valid and is_array(partners, np.int64, n_partners.sum()), "Its pairs of levels are not valid.")
    firsts = np.repeat([span.start for span in spans], list(map(len, spans))).repeat(n_partners)
    totals = _numbers(fields, "totals", (len(partners), 1 if np.shape(fields["totals"])[1:] == (1,) else 3))
    require(((partners >= 0) & (partners < firsts) & (totals[:, 0] > 0)).all(), "Its pairs of levels are not valid.")
    pairs = regrouped(np.arange(n_levels).repeat(n_partners), partners, totals, spans)
    return LevelMoments(numeric, sums, counts, pairs, coding.terms(counts > 0), coding)


def encoding_fields(encoding: Encoding) -> State:
    fields: State = {"coding": _coding_fields(encoding.coding), "weights": encoding.weights}
    fields |= {"terms": encoding.terms.astype(np.int64), "absorbed": None}
    if absorbed := encoding.absorbed:
        fields["absorbed"] = {name: getattr(absorbed, name) for name in Effects.__slots__}
    if isinstance(absorbed, Absorbed):
        fields["absorbed"] |= {name: getattr(absorbed, name) for name in Absorbed.__slots__}
        fields["absorbed"]["within"] = table_fields(absorbed.within)
    return fields


def encoding_from(fields: Any) -> Encoding:
    check_keys(fields, {"coding", "weights", "terms", "absorbed"}, "The parts of its encoding_")
    coding, terms = _coding_from(fields["coding"]), fields["terms"]
    weights = _numbers(fields, "weights", (coding.n_levels,))
    is_valid = weights.min() >= 0 and all(weights[span.start : span.stop].any() for span in coding.spans.values())
    require(is_valid, "Its levels' weights are not valid.")
    is_valid = is_array(terms, np.int64) and terms.ndim == 1 and len(np.unique(terms)) == len(terms)
    require(is_valid and np.isin(terms, coding.terms(weights > 0)).all(), "Its terms are not valid.")
    encoding = Encoding(coding, weights, terms.astype(np.intp))
    encoding.absorbed = None if fields["absorbed"] is None else _absorbed_from(fields["absorbed"], encoding)
    return encoding


def _absorbed_from(fields: Any, encoding: Encoding) -> Effects:
    """A compact model has the effects alone."""
    check_keys(fields, set(Effects.__slots__), "Its absorbed effects", optional=set(Absorbed.__slots__))
    coding, columns = encoding.coding, fields["columns"]
    is_valid = _are_positions(columns, coding.n_columns) and set(columns) <= coding.levels.keys()
    require(is_valid, "Its absorbed columns are not valid.")
    if len(fields) == len(Effects.__slots__):
        return Effects(
            columns, _numbers(fields, "effects", (coding.n_levels, *(np.shape(fields["effects"])[1:2] or [1])))
        )
    check_keys(fields, {*Effects.__slots__, *Absorbed.__slots__}, "Its absorbed effects")
    within = table_from(fields["within"])
    require(within.n_features == max(len(encoding.terms), 1), "Its absorbed columns are not valid.")
    sizes, n_kept = sorted(len(coding.levels[column]) for column in columns), fields["n_kept"]
    is_valid = is_array(fields["is_kept"], np.bool_, coding.n_levels) and is_number(fields["log_weight"])
    require(is_valid and is_integer(n_kept) and 0 <= n_kept <= within.n_rows, "Its singletons are not valid.")
    return Absorbed(
        columns=columns,
        effects=_numbers(fields, "effects", (coding.n_levels, within.n_targets)),
        within=within,
        inner=_numbers(fields, "inner", (sum(sizes[:-1]), sum(within.shape))),
        is_kept=fields["is_kept"],
        n_kept=n_kept,
        log_weight=fields["log_weight"],
        total_norms=_numbers(fields, "total_norms", (within.n_targets,)),
    )


def _coding_fields(coding: Coding) -> State:
    return {
        "n_columns": coding.n_columns,
        "names": np.array(coding.names, dtype=object) if coding.names else None,
        "columns": list(coding.levels),
        "labels": [levels.labels for levels in coding.levels.values()],
        "rendered_from": [levels.rendered_from for levels in coding.levels.values()],
    }


def _coding_from(fields: Any) -> Coding:
    check_keys(fields, {"n_columns", "names", "columns", "labels", "rendered_from"}, "Its factors")
    count, names, columns, labels, rendered = (
        fields[key] for key in ("n_columns", "names", "columns", "labels", "rendered_from")
    )
    is_valid = is_integer(count) and count < 2**24 and _are_positions(columns, count)
    require(is_valid and (names is None or are_strings(names, count)), "The columns of its factors are not valid.")
    is_valid = all(type(part) is list and len(part) == len(columns) for part in (labels, rendered))
    require(
        is_valid and all(map(_are_labels, labels)), "Each of its factors must have distinct numbers or text as labels."
    )
    is_valid = all(dtype is None or (type(dtype) is str and dtype in RENDERED_DTYPES) for dtype in rendered)
    require(is_valid, "The dtypes of its labels are not valid.")
    levels = dict(zip(columns, map(Levels, labels, rendered), strict=True))
    return Coding(count, levels, None if names is None else list(names))


def _are_positions(values: Any, count: int) -> bool:
    is_valid = type(values) is list and all(type(value) is int and 0 <= value < count for value in values)
    return is_valid and 0 < len(set(values)) == len(values)


def _are_labels(labels: Any) -> bool:
    if not (isinstance(labels, np.ndarray) and labels.ndim == 1):
        return False
    is_valid = labels.dtype.kind in "bif" or are_strings(labels, len(labels))
    return is_valid and 0 < len(set(labels.tolist())) == len(labels)


def _numbers(fields: State, name: str, shape: tuple[int, ...]) -> Any:
    """An aligned copy, since it may have come as a memory map or a network buffer."""
    values = fields[name]
    is_valid = is_array(values, np.float64) and values.shape == shape and np.isfinite(values).all()
    require(is_valid, f"Its {name} must be finite numbers of shape {shape}.")
    return np.array(values, order="C")
