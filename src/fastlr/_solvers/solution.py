"""What a solver hands back to an estimator."""

from dataclasses import dataclass, field
from typing import Any

from fastlr._solvers.dataset import Floats


@dataclass(slots=True, eq=False)
class Solution:
    """`coef` is (targets, features) and `intercept` is (targets,), both in the user's units.

    `attributes` are further fitted attributes, under their public names. `warning` is the text of a
    ConvergenceWarning for the estimator to raise.
    """

    coef: Floats
    intercept: Floats
    attributes: dict[str, Any] = field(default_factory=dict)
    warning: str | None = None
