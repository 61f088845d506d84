"""What the machine is, and the least time in which it could do a piece of work."""

import platform
import timeit
from functools import cache
from importlib import metadata

import numpy as np
from cpuinfo import get_cpu_info
from threadpoolctl import threadpool_info

from fastlr._core.cores import thread_count
from fastlr._kernels import TIER
from suite import fixest, glmnet

PACKAGES = (
    "fastlr numpy scipy scikit-learn scikit-learn-intelex statsmodels skglm celer adelie polars-ols dask-ml "
    "glum pyfixest himalaya polars-ds numba"
)
_BEYOND_CACHES = 2**30


@cache
def peak_flops() -> float:
    """The best rate of a large matrix product."""
    size = 1536
    a, b, product = np.ones((3, size, size))
    return 2 * size**3 / min(timeit.repeat(lambda: np.matmul(a, b, out=product), number=1, repeat=6))


@cache
def _bandwidth(nbytes: int) -> float:
    values = np.ones(nbytes // 8)
    return nbytes / min(timeit.repeat(lambda: values.dot(values), number=1, repeat=40))


def read_bandwidth(nbytes: int) -> float:
    """The best bytes per second for an array of about this size, which may fit in a cache."""
    return _bandwidth(min(max(2 ** (nbytes.bit_length() - 1), 2**16), _BEYOND_CACHES))


def describe() -> dict[str, str]:
    libraries = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = {f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})" for pool in libraries}
    versions = {name: _version(name) for name in PACKAGES.split()}
    versions |= {"glmnet": glmnet.version(), "fixest": fixest.version()}
    return {
        "CPU": f"{get_cpu_info().get('brand_raw', platform.machine())}, {thread_count(None)} threads",
        "Instruction set": TIER,
        "BLAS": ", ".join(sorted(blas)),
        "Limits": f"reads {read_bandwidth(_BEYOND_CACHES) / 1e9:.0f} GB/s, {peak_flops() / 1e9:.0f} GFLOP/s",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Versions": ", ".join(f"{name} {version or 'missing'}" for name, version in versions.items()),
    }


def _version(package: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=package)), None)
