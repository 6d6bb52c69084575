"""Reading pickles of plain data and numpy arrays. Every name resolves to a stand-in, so nothing runs.

Numpy's own helpers are not on the list: given an object dtype, they turn bytes into pointers.
"""

import io
import pickle
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..format import UnreadableError

_PLAIN_DTYPE = re.compile(r"[<>|=]?[biufcSU]\d{1,6}")


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def plain_dtype(code: str | bytes) -> np.dtype:
    if not _PLAIN_DTYPE.fullmatch(code := _text(code)):
        raise UnreadableError(f"it holds an array of {code!r}, which is not plain data")
    return np.dtype(code)


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.dtype = plain_dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))  # type: ignore[arg-type]


class _Array:
    """Made empty and filled afterwards, as numpy pickles an array."""

    value: Any = None

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, is_fortran, data = state
        self.value = np.frombuffer(data, dtype.dtype).reshape(shape, order="F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple, order: Any, axes: Any = None) -> _Array:
    array, values = _Array(), np.frombuffer(data, dtype.dtype)
    array.value = (
        values.reshape(shape, order=order) if axes is None else values.reshape(shape).transpose(axes)
    )
    return array


def _bytes(content: bytes | str = b"", encoding: str | bytes = "latin1") -> bytes:
    if _text(encoding) not in ("latin1", "latin-1"):
        raise UnreadableError("it holds bytes in an unusual encoding")
    return content.encode("latin1") if isinstance(content, str) else bytes(memoryview(content))


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": lambda *_: _Array(),
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype.dtype).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": lambda *items: dict(*items),
    "_codecs.encode": _bytes,
    **{
        f"{module}.{name}": _bytes
        for module in ("builtins", "__builtin__")
        for name in ("bytes", "bytearray")
    },
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if stand_in is None:
            raise UnreadableError(
                f"its pickle would call {module}.{name}, and only plain data and numpy arrays are allowed"
            )
        # A new function each time, because a pickle can set attributes on whatever it is handed.
        return lambda *arguments: stand_in(*arguments)


def unwrap(value: Any) -> Any:
    """The array behind its stand-in; anything else as it is."""
    return value.value if isinstance(value, _Array) else value


def loads(data: bytes | memoryview) -> Any:
    """Arrays in the result still need `unwrap`."""
    try:
        return _Unpickler(io.BytesIO(data), encoding="bytes").load()
    except UnreadableError:
        raise
    except Exception:  # a damaged pickle raises almost anything
        raise UnreadableError("it is not a pickle of plain data") from None
