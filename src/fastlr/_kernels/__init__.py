"""Compiled loops that run without the GIL. They return a status and never warn.

Every kernel is built once per instruction set. Importing this package picks one of the builds, after which
``fastlr._kernels.<kernel>`` means that build, to Python and to ``cimport`` alike.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec

from fastlr._kernels.cpu import tier_count

TIERS = ("baseline", "avx2", "avx512")


def _folder(tier: str) -> str | None:
    """Where a tier's modules are, if it was built. An editable install keeps them apart from the sources."""
    spec = find_spec(f"{__name__}.{tier}") and find_spec(f"{__name__}.{tier}.matrix")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _choose_tier() -> tuple[str, str]:
    ceiling = os.environ.get("FASTLR_SIMD") or TIERS[-1]
    if ceiling not in TIERS:
        raise ImportError(f"FASTLR_SIMD is {ceiling!r}. Set it to one of {', '.join(TIERS)}, or unset it.")
    allowed = TIERS[: min(tier_count(), TIERS.index(ceiling) + 1)]
    for tier in reversed(allowed):
        if folder := _folder(tier):
            return tier, folder
    raise ImportError(f"This build of fastlr has no kernels for {', '.join(allowed)}. Rebuild it with all tiers.")


class _TierFinder:
    """Goes ahead of the other finders, because that of an editable install may run the build at every miss."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [_tier_folder]) if name.rpartition(".")[0] == __name__ else None


TIER, _tier_folder = _choose_tier()
sys.meta_path.insert(0, _TierFinder)

from fastlr._kernels.active_factor import ActiveFactor as ActiveFactor  # noqa
from fastlr._kernels.arena import Arena as Arena  # noqa
from fastlr._kernels.batch import Batch as LaneSolver  # noqa
from fastlr._kernels.cached_gradient import CachedGradient as CachedGradient  # noqa
from fastlr._kernels.cholesky import (
    GROUP_COLUMNS as GROUP_COLUMNS,
    Factor as CholeskyFactor,
    solve as cholesky_solve,
    estimate_inverse_norm as estimate_inverse_norm,
    estimate_inverse_diagonal as estimate_inverse_diagonal,
)
from fastlr._kernels.column_sums import (
    dense_sums as dense_sums,
    sparse_sums as sparse_sums,
    centre as centre_column_sums,
    squared_errors as squared_errors,
)
from fastlr._kernels.conjugate_gradient import Iteration as Iteration  # noqa
from fastlr._kernels.elimination import Elimination as Elimination, normal_residuals as normal_residuals  # noqa
from fastlr._kernels.exact_lasso import ExactSolver as ExactSolver  # noqa
from fastlr._kernels.gate import accepts as accepts, is_signal as is_signal, is_marginal as is_marginal  # noqa
from fastlr._kernels.gradient import (
    Outcome as Outcome,
    Gradient as Gradient,
    MomentGradient as MomentGradient,
    Descent as Descent,
)
from fastlr._kernels.groups import (
    order_by_code as order_by_code,
    fit_groups as fit_groups,
    predict_with_fits as predict_with_fits,
)
from fastlr._kernels.influence import deletion_measures as deletion_measures  # noqa
from fastlr._kernels.lasso_gram import GramSolver as GramSolver  # noqa
from fastlr._kernels.lasso_penalty import Penalty as Penalty  # noqa
from fastlr._kernels.lasso_residual import ResidualSolver as ResidualSolver  # noqa
from fastlr._kernels.least_norm import LeastNorm as LeastNorm  # noqa
from fastlr._kernels.leave_one_out import LeaveOneOut as LeaveOneOut  # noqa
from fastlr._kernels.matrix import Matrix as Matrix  # noqa
from fastlr._kernels.moments import ATTEMPTS as ATTEMPTS, Accumulator as Accumulator  # noqa
from fastlr._kernels.predict import (
    predict_rows as predict_rows,
    predict_small as predict_small,
    predict_row as predict_row,
)
from fastlr._kernels.products import dot_lines as dot_lines, sum_lines as sum_lines, set_symmetric as set_symmetric  # noqa
from fastlr._kernels.projection import Projection as Projection  # noqa
from fastlr._kernels.pulse import Pulse as CancellationToken  # noqa
from fastlr._kernels.repair import (
    residual_products as residual_products,
    residuals_vanish as residuals_vanish,
    rebuild as rebuild_columns,
)
from fastlr._kernels.rolling import (
    RUNS_AT_ONCE as RUNS_AT_ONCE,
    summarise_runs as summarise_runs,
    sum_middles as sum_middles,
    Windows as Windows,
)
from fastlr._kernels.sample_gradient import SampleGradient as SampleGradient  # noqa
from fastlr._kernels.scaling import shift_and_divide as shift_and_divide  # noqa
from fastlr._kernels.sequences import table_of as table_of  # noqa
from fastlr._kernels.shared_gradient import SharedGradient as SharedGradient  # noqa
from fastlr._kernels.shared_sums import SLOTS as SLOTS, SharedSums as SharedSums  # noqa
from fastlr._kernels.sparse_moments import add_rows as add_sparse_rows, centre as centre_sparse_sums  # noqa
from fastlr._kernels.sparse_stochastic import sparse_steps as sparse_steps  # noqa
from fastlr._kernels.stochastic import Field as Field, permutation as permutation, dense_steps as dense_steps  # noqa
from fastlr._kernels.table import (
    merge as merge_into,
    is_in_range as is_in_range,
    about_origin as cells_about_origin,
    translate as translate_means,
    norms as centred_norms,
    noise_levels as noise_levels,
    with_penalty as with_penalty,
    mean_squared_errors as mean_squared_errors,
)
from fastlr._kernels.unit_columns import copy_columns as copy_columns, scale_sparse_columns as scale_sparse_columns  # noqa
