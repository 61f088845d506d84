"""fastlr.h by way of ctypes. Work space is of exactly the size asked for, misaligned, dirty and fenced."""

import ctypes
from ctypes import CFUNCTYPE, c_char_p, c_double, c_int, c_size_t, c_ssize_t, c_void_p

import numpy as np

from fastlr import c_api

(OK, UNCERTIFIED, BAD_ARGUMENT, BAD_SHAPE, BAD_OPTION) = range(5)
(BAD_WEIGHT, NOT_FINITE, NO_ROWS, OVERFLOW, TOO_LITTLE_SPACE) = range(5, 10)
_FENCE = 259


def _fields(**kinds):
    return tuple(kinds.items())


class Array(ctypes.Structure):
    _fields_ = _fields(
        data=c_void_p, rows=c_ssize_t, columns=c_ssize_t, row_stride=c_ssize_t, column_stride=c_ssize_t, type=c_int
    )


class Options(ctypes.Structure):
    _fields_ = _fields(alpha=c_double, l1_ratio=c_double, penalty=c_int, fit_intercept=c_int, positive=c_int)


class Model(ctypes.Structure):
    _fields_ = _fields(coef=c_void_p, intercept=c_void_p, features=c_ssize_t, targets=c_ssize_t, rank=c_ssize_t)


def _with_work(*arguments):
    return CFUNCTYPE(c_int, *arguments, c_void_p, c_size_t)


class Api(ctypes.Structure):
    _fields_ = _fields(
        version=c_int,
        work_size=CFUNCTYPE(c_size_t, c_ssize_t, c_ssize_t),
        fit=_with_work(*[c_void_p] * 5),
        predict=_with_work(*[c_void_p] * 3),
        moments_size=CFUNCTYPE(c_size_t, c_ssize_t, c_ssize_t),
        clear_moments=CFUNCTYPE(c_int, c_void_p, c_size_t, c_ssize_t, c_ssize_t),
        add_rows=_with_work(*[c_void_p] * 4, c_double),
        add_moments=_with_work(c_void_p, c_void_p),
        solve=_with_work(*[c_void_p] * 3),
        message=CFUNCTYPE(c_char_p, c_int),
    )


_open = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
API = Api.from_address(_open(c_api.CAPSULE, b"fastlr.c_api.CAPSULE"))


def array(values):
    if values is None:
        return None
    values = values[:, None] if values.ndim == 1 else values
    return ctypes.pointer(Array(values.ctypes.data, *values.shape, *values.strides, values.dtype == np.float32))


def options(alpha=0.0, l1_ratio=None, fit_intercept=True, positive=False):
    return ctypes.pointer(Options(alpha, l1_ratio or 0.0, l1_ratio is not None, fit_intercept, positive))


class Caller:
    """Owns a model, moments and work space. Each method returns the status."""

    def __init__(self, features, targets=1):
        self.coef, self.intercept = np.full((targets, features), -7.0), np.full(targets, -7.0)
        self.model = ctypes.pointer(Model(self.coef.ctypes.data, self.intercept.ctypes.data, features, targets, -7))
        self.size = API.work_size(features, targets)
        self.moments = np.full(API.moments_size(features, targets), 255, np.uint8)
        API.clear_moments(self.moments.ctypes.data, len(self.moments), features, targets)

    @property
    def line(self):
        return np.append(self.coef, self.intercept)

    def call(self, function, *arguments):
        work = np.full(self.size + 2 * _FENCE, 255, np.uint8)
        status = function(*arguments, work.ctypes.data + _FENCE, self.size)
        assert work[:_FENCE].min() == work[-_FENCE:].min() == 255
        return status

    def fit(self, X, y, weights=None, **settings):
        return self.call(API.fit, array(X), array(y), array(weights), options(**settings), self.model)

    def predict(self, X, out):
        return self.call(API.predict, array(X), self.model, out.ctypes.data)

    def add_rows(self, X, y, weights=None, decay=1.0):
        return self.call(API.add_rows, self.moments.ctypes.data, array(X), array(y), array(weights), decay)

    def add_moments(self, other):
        return self.call(API.add_moments, self.moments.ctypes.data, other.moments.ctypes.data)

    def solve(self, **settings):
        return self.call(API.solve, self.moments.ctypes.data, options(**settings), self.model)
