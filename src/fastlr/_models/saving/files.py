"""A state as a JSON file. docs/pipelines.md describes the format."""

import base64
import errno
import hashlib
import json
import math
import os
import stat
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from fastlr._models.saving.state import State, Stateful, Unsaved, check_keys, check_version, restore, state_of

_FORMAT = "fastlr"
_MOST_LISTED_VALUES = 4096
_STORED_TYPES = {"float64": "<f8", "int64": "<i8", "bool": "|b1"}
_LISTED_TYPES = {"float64": float, "int64": int, "bool": bool, "str": str}
_DTYPE_NAMES = {"f": "float64", "i": "int64", "u": "int64", "b": "bool", "O": "str", "U": "str"}
# How the system refuses a new file in a folder, a change of owner, or a rename onto a mount point.
_IRREPLACEABLE = errno.EACCES, errno.EPERM, errno.EINVAL, errno.EROFS, errno.EBUSY


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    document = {"format": _FORMAT} | {name: _encode(part) for name, part in state.items() if name != "other"}
    document["sha256"] = checksum(document)
    content, target = (json.dumps(document, indent=1) + "\n").encode("ascii"), Path(path)
    old = target.stat() if target.exists() else None
    # Pipes, devices and open files that have no name can only be written through.
    if old is None or (stat.S_ISREG(old.st_mode) and old.st_nlink):
        try:
            _replace(target.resolve(), content, old)
            return
        except FileNotFoundError:
            raise FileNotFoundError(f"Cannot save to {os.fspath(path)!r}: its folder does not exist.") from None
        except OSError as error:
            if error.errno not in _IRREPLACEABLE:
                raise
    with target.open("wb") as file:
        _write(file, content)


def _replace(target: Path, content: bytes, old: os.stat_result | None) -> None:
    """Atomically, with the old file's owner and mode."""
    draft = target.with_name(f".fastlr-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if old is not None:
                new = os.fstat(file.fileno())
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(old.st_mode))
            _write(file, content)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    # The rename survives a power cut only once its folder is synced, which some systems do not offer.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _write(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def read_state(path: str | os.PathLike[str]) -> State:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is not JSON ({error}), so it is truncated, damaged or not from save.") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError("It is not a file that fastlr's save wrote.")
    check_version(document.get("version"))
    try:
        if document.pop("sha256", None) != checksum(document):
            raise ValueError("Its checksum does not match, so it was edited or damaged. Save it again.")
        if "other" in document:
            raise ValueError("It has a section that only a pickle may have.")
        return {name: _decode(value) for name, value in document.items() if name != "format"}
    except (TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"It holds a malformed value ({error!r}).") from None


def checksum(document: dict[str, Any]) -> str:
    """Of the content, so that a change of line endings or indentation is harmless."""
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _encode(value: Any) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"type": "float", "value": str(float(value))}
    if isinstance(value, dict):
        return {name: _encode(item) for name, item in value.items()}
    if isinstance(value, list | range):
        return [_encode(item) for item in value]
    if isinstance(value, tuple):
        return {"type": "tuple", "value": [_encode(item) for item in value]}
    if isinstance(value, Stateful):
        return {"type": "object", "value": _encode(state_of(value))}
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value))
    return {
        "type": "unsaved",
        "value": value.description if isinstance(value, Unsaved) else f"{value!r:.200}",
    }


def _encode_array(array: NDArray[Any]) -> dict[str, Any]:
    if array.dtype.kind == "O" and not all(isinstance(item, str) for item in array.flat):
        array = array.astype(np.float64)
    dtype = _DTYPE_NAMES[array.dtype.kind]
    header = {"type": "array", "dtype": dtype, "shape": list(array.shape)}
    if dtype == "str":
        return header | {"values": array.ravel().tolist()}
    array = array.astype(_STORED_TYPES[dtype], copy=False)
    if array.size <= _MOST_LISTED_VALUES and np.isfinite(array).all():
        return header | {"values": array.ravel().tolist()}
    return header | {"base64": base64.b64encode(array.tobytes()).decode()}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"type": "array"}:
            return _decode_array(value)
        case {"type": "float", "value": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"type": "tuple", "value": list(items)}:
            return tuple(_decode(items))
        case {"type": "object", "value": {"class": "Moments"} as state}:
            return restore(_decode(state))
        case {"type": "unsaved", "value": str(description)}:
            return Unsaved(description)
        case {"type": kind}:
            raise ValueError(f"It holds a malformed value of type {kind!r}.")
    return {name: _decode(item) for name, item in value.items()}


def _decode_array(entry: dict[str, Any]) -> NDArray[Any]:
    check_keys(entry, {"type", "dtype", "shape", "base64" if "base64" in entry else "values"}, "Its arrays")
    dtype, shape = entry["dtype"], entry["shape"]
    if "base64" in entry:
        flat = np.frombuffer(base64.b64decode(entry["base64"], validate=True), _STORED_TYPES[dtype]).astype(dtype)
    elif isinstance(entry["values"], list) and all(type(v) is _LISTED_TYPES[dtype] for v in entry["values"]):
        flat = np.array(entry["values"], dtype=object if dtype == "str" else _STORED_TYPES[dtype])
    else:
        raise ValueError(f"It holds an array of {dtype} whose values have another type.")
    if not isinstance(shape, list) or any(type(n) is not int or n < 0 for n in shape) or math.prod(shape) != len(flat):
        raise ValueError(f"It holds an array of {len(flat)} values whose shape is given as {shape}.")
    return flat.reshape(shape)
