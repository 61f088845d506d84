"""Compiled loops that run without the GIL. They return a status and never warn.

vector.pyx is built once per instruction set, and importing this package picks one of the builds.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from fastlr._kernels.scalar import *  # noqa: F403
from fastlr._kernels.scalar import tier_count

TIERS = ("baseline", "avx2", "avx512")


def _choose_tier() -> str:
    ceiling = os.environ.get("FASTLR_SIMD") or TIERS[-1]
    if ceiling not in TIERS:
        raise ImportError(f"FASTLR_SIMD is {ceiling!r}. Set it to one of {', '.join(TIERS)}, or unset it.")
    allowed = TIERS[: min(tier_count(), TIERS.index(ceiling) + 1)]
    for tier in reversed(allowed):
        if find_spec(f"{__name__}.vector_{tier}"):
            return tier
    raise ImportError(f"This build of fastlr has no kernels for {', '.join(allowed)}. Rebuild it with all tiers.")


TIER = _choose_tier()
sys.modules[f"{__name__}.vector"] = import_module(f"{__name__}.vector_{TIER}")

from fastlr._kernels.vector import *  # noqa: E402, F403
