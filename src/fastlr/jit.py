"""Least squares and ridge inside Numba's compiled functions. It needs the extra `numba`.

Compiled code holds the addresses of the C API's functions, which differ from one process to the next. So they are
declared as such, and Numba declines to cache a function that calls these.
"""

import ctypes
from typing import Any

import numpy as np

from fastlr import c_api
from fastlr._inputs.arrays import numeric
from fastlr._inputs.data import as_targets, dense_values
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import FLAG, NON_NEGATIVE

try:
    from llvmlite import ir
    from numba import njit, types
    from numba.core import cgutils
    from numba.core.errors import TypingError
    from numba.extending import intrinsic, overload
except ImportError as error:
    raise ImportError("fastlr.jit needs Numba. Install it with: pip install 'fastlr[numba]'") from error

__all__ = ["fit", "fit_or_raise"]

_EXPECTED = "fastlr.jit.fit takes a 2-D array X and a 1-D or 2-D array y, of real numbers"
_FUNCTIONS = ("work_size", "fit", "predict", "moments_size", "clear_moments", "add_rows", "add_moments", "solve")


class _Api(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_int),
        *((name, ctypes.c_void_p) for name in _FUNCTIONS),
        ("message", ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)),
    )


_open = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_API = _Api.from_address(_open(c_api.CAPSULE, b"fastlr.c_api.CAPSULE"))
_MESSAGES = tuple(_API.message(status).decode() for status in range(10))


def _call(context: Any, builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    address = context.add_dynamic_addr(builder, getattr(_API, name), info=f"fastlr's {name}")
    kind = ir.FunctionType(context.get_value_type(result), [argument.type for argument in arguments])
    return builder.call(builder.bitcast(address, kind.as_pointer()), arguments)


def _struct(builder: Any, *fields: Any) -> Any:
    return cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))


@intrinsic
def _work_size(_: Any, features: Any, targets: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _call(context, builder, "work_size", types.intp, list(values))

    return types.intp(types.intp, types.intp), generate


@intrinsic
def _fit(_: Any, X: Any, y: Any, alpha: Any, fit_intercept: Any, p: Any, targets: Any, results: Any, work: Any) -> Any:
    """Fills in the structs of fastlr.h. The arrays come as arguments, which keeps them alive during the call.

    `results` takes the coefficients of all targets, and then their intercepts.
    """
    if X.ndim != 2 or y.ndim not in (1, 2):
        raise TypingError(f"{_EXPECTED}; got {X} and {y}.")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def view(place: int) -> Any:
            return context.make_array(signature.args[place])(context, builder, values[place])

        def described(place: int) -> Any:
            array, kind = view(place), signature.args[place]
            shape = [*cgutils.unpack_tuple(builder, array.shape), size(1)]
            strides = [*cgutils.unpack_tuple(builder, array.strides), size(0)]
            return _struct(builder, array.data, *shape[:2], *strides[:2], integer(int(kind.dtype == types.float32)))

        size, integer = context.get_value_type(types.intp), context.get_value_type(types.intc)
        features, targets, coef, space = values[4], values[5], view(6).data, view(7)
        intercept = builder.gep(coef, [builder.mul(features, targets)])
        arguments = [
            described(0),
            described(1),
            cgutils.voidptr_t(None),
            _struct(builder, values[2], ir.DoubleType()(0.0), integer(0), values[3], integer(0)),
            _struct(builder, coef, intercept, features, targets, size(0)),
            space.data,
            space.nitems,
        ]
        return _call(context, builder, "fit", types.intc, arguments)

    return types.intc(X, y, types.float64, types.intc, types.intp, types.intp, results, work), generate


def _as_floats(values: Any) -> Any:
    raise NotImplementedError("Only compiled code calls this.")


@overload(_as_floats, strict=False)
def _compile_as_floats(values: Any) -> Any:
    if not isinstance(getattr(values, "dtype", None), types.Float | types.Integer | types.Boolean):
        raise TypingError(f"{_EXPECTED}; got {values}.")
    if values.dtype in (types.float64, types.float32) and values.aligned:
        return lambda values: values
    return lambda values: values.astype(np.float64)


@njit(nogil=True)
def _fit_with_status(X: Any, y: Any, alpha: float, fit_intercept: bool) -> Any:
    targets, features = 1 if y.ndim == 1 else y.shape[-1], X.shape[-1]
    results = np.full(targets * (features + 1), np.nan)  # A failed fit writes nothing.
    work = np.empty(_work_size(features, targets), np.uint8)  # type: ignore[call-arg]
    status = _fit(_as_floats(X), _as_floats(y), alpha, 1 if fit_intercept else 0, features, targets, results, work)
    if y.ndim == 1:
        return status, (results[:features], results[features])
    return status, (results[: targets * features].reshape(targets, features), results[targets * features :])


@njit(nogil=True)
def _refuse(status: int) -> None:
    if status:
        raise ValueError(_MESSAGES[status])


@njit(nogil=True)
def fit_or_raise(X: Any, y: Any, alpha: float = 0.0, fit_intercept: bool = True) -> Any:
    """`fit`, but it raises a ValueError that names the cause. Do not call it under `prange`."""
    status, result = _fit_with_status(X, y, alpha, fit_intercept)
    _refuse(status)
    return result


def fit(X: Any, y: Any, alpha: float = 0.0, fit_intercept: bool = True) -> Any:
    """`(coef, intercept)`, as `Ridge(alpha).fit(X, y)` gives them, on the calling thread and without the GIL.

    With a 2-D y there is a row of `coef` and an intercept for each target. Called from Python, it raises ValueError for
    bad input. In compiled code it gives NaN instead: under `prange`, Numba would drop an exception without a word, and
    with it the thread's remaining iterations.
    """
    check_row_order(X=X, y=y)
    rows = dense_values(X, "X")
    if rows.ndim != 2:
        raise ValueError(f"{_EXPECTED}; got X of shape {rows.shape}.")
    settings = NON_NEGATIVE.check("alpha", alpha), FLAG.check("fit_intercept", fit_intercept)
    return fit_or_raise(numeric(rows, "X"), as_targets(y), *settings)


@overload(fit, strict=False, jit_options={"nogil": True})
def _compile_fit(X: Any, y: Any, alpha: Any = 0.0, fit_intercept: Any = True) -> Any:
    return lambda X, y, alpha=0.0, fit_intercept=True: _fit_with_status(X, y, alpha, fit_intercept)[1]
