"""Loading the user's functions, and calling them so that their random numbers follow from an address."""

import contextlib
import functools
import importlib
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from feedline import UsageError
from feedline.ops.calls import Call
from feedline.ops.custom import CodeOp
from feedline.protocol import code
from feedline.protocol.code import Code, Function
from feedline_daemon.common.hashing import key_of

T = TypeVar("T")

_MAX_CALLS = 4


def load_registered(name: str, target: str, python_path: Sequence[str] = ()) -> Function:
    """`target` is "module:function". Only a daemon's owner names one; it never comes from the wire."""
    sys.path += [folder for folder in python_path if folder not in sys.path]
    module, _, attribute = target.partition(":") if ":" in target else target.rpartition(".")
    try:
        function: Any = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception:
        raise UsageError(
            f"the op {name!r} cannot be imported from {target}:\n{traceback.format_exc()}"
        ) from None
    if not callable(function):
        raise UsageError(f"the op {name!r} is {target}, which is not a function")
    return function


def load_sent(name: str, file: Path) -> Code:
    """From a file that the owner of a private daemon wrote, and named by its content."""
    try:
        with file.open("rb") as opened:
            packed, owner = opened.read(), os.fstat(opened.fileno()).st_uid
    except OSError as error:
        raise UsageError(f"the step {name} cannot be read from {file}: {error.strerror}") from None
    if owner != os.geteuid() or code.file_name(packed) != file.name:
        raise UsageError(
            f"the step {name} is not loaded, since {file} is not as this user's local() wrote it"
        )
    try:
        return code.unpack(packed)
    except (Exception, SystemExit):
        raise UsageError(
            f"the step {name} cannot be loaded in a decoder:\n{traceback.format_exc()}"
        ) from None


def import_for(steps: Sequence[CodeOp]) -> None:
    """What their arguments are made of. Later, as a rare step is first drawn, it could count as a hang."""
    for step in steps:
        if isinstance(step, Call) and step.takes != "pillow":
            importlib.import_module("torch" if step.takes == "tensor" else "torchvision")


def call_seeded(call: Callable[[], T], key: int, generators: Sequence[Any]) -> T:
    """`call` builds its arguments anew, since it is repeated if it has imported or loaded anything.

    That may have drawn numbers, or made generators, which later calls in this process would not.
    """
    for _ in range(_MAX_CALLS):
        known = len(sys.modules), len(generators)
        _seed(key, generators)
        result = call()
        if known == (len(sys.modules), len(generators)):
            break
    return result


def _global_generators() -> list[Any]:
    return [random, np.random, getattr(sys.modules.get("torch"), "default_generator", None)]


def _seed(key: int, generators: Sequence[Any]) -> None:
    """Each with a seed of its own: Python's and numpy's would give the same numbers for one."""
    for number, generator in enumerate([*_global_generators(), *generators]):
        seed = key_of(key, number)
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(seed).state
        elif hasattr(generator, "manual_seed"):
            generator.manual_seed(seed)
        elif generator is not None:
            generator.seed(seed >> 32)
    cv2.setRNGSeed(key >> 33)


@contextlib.contextmanager
def generators_restored(generators: Sequence[Any]) -> Iterator[None]:
    """These and the global ones, for where the user's functions run in the user's own process."""
    with contextlib.ExitStack() as undo:
        for generator in filter(None, [*_global_generators(), *generators]):
            if isinstance(generator, np.random.Generator):
                undo.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
            elif hasattr(generator, "get_state"):
                undo.callback(generator.set_state, generator.get_state())
            else:
                undo.callback(generator.setstate, generator.getstate())
        yield
