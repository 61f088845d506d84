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
