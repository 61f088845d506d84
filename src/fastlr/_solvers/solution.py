"""What a solver hands back to an estimator."""

from dataclasses import dataclass, field
from typing import Any

from fastlr._core.data import Dataset, Floats
from fastlr._core.levels.encoding import Encoding
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.moments.table import MomentTable

# For an answer that failed the gate on the last route that could be afforded.
GATE_WARNING = (
    "The columns of X are so nearly dependent that this fit could not be shown to be the best. "
    "Use Ridge with a larger alpha, or with standardize=True."
)


@dataclass(slots=True, eq=False)
class Solution:
    """`coef` is (targets, features) and `intercept` is (targets,), both in the user's units.

    `attributes` are further fitted attributes, under their public names. `warning` is the text of a
    ConvergenceWarning for the estimator to raise. `moments` is the table of all the rows, where the solver formed one,
    or a copy of them from which to form it. `encoding` is there if X had factors.
    """

    coef: Floats
    intercept: Floats
    attributes: dict[str, Any] = field(default_factory=dict)
    warning: str | None = None
    moments: MomentTable | Dataset | LevelMoments | None = None
    route: str = ""
    encoding: Encoding | None = None
