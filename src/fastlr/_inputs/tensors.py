"""The arrays of PyTorch, CuPy, JAX and other libraries that follow the array API standard."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HOST_MEMORY = 1  # in DLPack's numbering


def is_tensor(values: Any) -> bool:
    return hasattr(type(values), "__dlpack__") and not isinstance(values, np.ndarray) and hasattr(values, "device")


def is_on_device(values: Any) -> bool:
    """Tensors in the host's memory are read in place by the kernels, which is faster than their own library.

    PyTorch's sparse ones cannot be cut into blocks. They are left to `on_host`, whose error says to make them dense.
    """
    if not is_tensor(values) or "cpu" in str(values.device).lower():
        return False
    return not (hasattr(values, "detach") and "sparse" in str(getattr(values, "layout", "")))


def on_host(tensor: Any) -> NDArray[Any]:
    """A view where possible, and else a copy."""
    if hasattr(tensor, "detach"):  # PyTorch, whose bfloat16 and float8 NumPy lacks
        is_exotic = tensor.is_floating_point() and not str(tensor.dtype).endswith((".float16", "32", "64"))
        return np.asarray((tensor.detach().cpu().float() if is_exotic else tensor).numpy(force=True))
    if hasattr(tensor, "get"):  # CuPy
        return np.asarray(tensor.get())
    try:
        return np.asarray(tensor)
    except (TypeError, RuntimeError):
        is_here = tensor.__dlpack_device__()[0] == _HOST_MEMORY
        return np.from_dlpack(tensor) if is_here else np.from_dlpack(tensor, device="cpu")


def like(tensor: Any, values: NDArray[np.float64]) -> Any:
    """`values` in the library and on the device of `tensor`: as float32 if that has nothing wider."""
    xp = tensor.__array_namespace__() if hasattr(tensor, "__array_namespace__") else None
    if hasattr(tensor, "get"):
        with tensor.device:
            return sys.modules["cupy"].asarray(values)
    convert = (xp or sys.modules["torch"]).asarray
    try:
        return convert(values, device=tensor.device)
    except (TypeError, ValueError):
        return convert(values.astype(np.float32), device=tensor.device)
