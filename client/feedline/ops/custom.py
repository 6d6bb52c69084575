"""The user's own code as an op."""

import functools
import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from ..protocol import checks
from ..protocol.code import Code, name_of
from ..protocol.errors import UsageError
from .base import Op, Size

__all__ = ["Custom"]

_MAX_PARAMETER_DEPTH = 8


class CodeOp(Op):
    """An op that runs Python. Its `code` is None where the daemon's owner has registered the function."""

    name: str
    code: Code | str | None

    def size_after(self, size: Size) -> Size:
        return None

    def wire_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, {})}


@dataclass(frozen=True, init=False)
class Custom(CodeOp):
    """Run your own `fn(sample, rng, **parameters)`.

    `name` is what it is registered under, in the daemon's config or in `local`. Under `local`, it may be the
    function itself. It sees images as uint8 [height, width, 3] in RGB, so it must come before Normalize.
    """

    scope = "sample"
    name: str
    parameters: dict[str, Any] = field(hash=False)
    code: Code | str | None = field(repr=False)

    def __init__(self, name: str | Callable[..., Any], **parameters: Any) -> None:
        if callable(name):
            self._store(name=name_of(name), parameters={}, code=Code(functools.partial(name, **parameters)))
        else:
            self._store(name=checks.text("Custom's name", name), parameters=_plain(parameters), code=None)

    @classmethod
    def of_wire_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls._made(**arguments)

    @classmethod
    def _made(cls, name: str, parameters: Any = None, code: Any = None) -> Self:
        op = cls(name, **({} if parameters is None else parameters))
        op._store(code=None if code is None else checked_code(code))
        return op


def checked_code(code: Any) -> Code | str:
    if isinstance(code, Code) or (isinstance(code, str) and re.fullmatch("[0-9a-f]{64}", code)):
        return code
    raise UsageError(f"an op's code must be the SHA-256 of its file, not {reprlib.repr(code)}")


def _plain(value: Any, depth: int = 0) -> Any:
    """As it will be after crossing the wire."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str | float | None) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if depth < _MAX_PARAMETER_DEPTH and isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if depth < _MAX_PARAMETER_DEPTH and isinstance(value, dict):
        return {
            checks.text("each key in Custom's parameters", k): _plain(v, depth + 1) for k, v in value.items()
        }
    raise UsageError(
        f"the parameters of a registered op are numbers, text, lists and dicts, not {reprlib.repr(value)}; "
        "under local(), pass the function itself"
    )
