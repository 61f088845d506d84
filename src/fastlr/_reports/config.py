"""What this installation runs on."""

import importlib
import platform

from fastlr._core.cores import thread_count
from fastlr._kernels import TIER


def show_config() -> None:
    """Prints the version, the instruction set in use, the default number of threads and the BLAS libraries.

    Set ``FASTLR_SIMD`` to ``baseline``, ``avx2`` or ``avx512`` before the import to choose a lower tier.

    Examples
    --------
    >>> import fastlr
    >>> fastlr.show_config()  # doctest: +ELLIPSIS
    fastlr: ...
    instruction set: ...
    threads: ...
    """
    lines = {
        "fastlr": importlib.import_module("fastlr").__version__,
        "instruction set": TIER,
        "threads": thread_count(None),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "NumPy": _version_and_blas("numpy"),
        "SciPy": _version_and_blas("scipy"),
    }
    print("\n".join(f"{name}: {value}" for name, value in lines.items()))


def _version_and_blas(package: str) -> str:
    module = importlib.import_module(package)
    blas = module.show_config(mode="dicts").get("Build Dependencies", {}).get("blas", {})
    return f"{module.__version__}, BLAS {blas.get('name', 'unknown')} {blas.get('version', '')}".rstrip()
