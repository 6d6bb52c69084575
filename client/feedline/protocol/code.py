"""The user's functions, as a private daemon gets them from its owner: in files, never over the wire."""

import contextlib
import functools
import hashlib
import importlib
import io
import marshal
import os
import pickle
import pkgutil
import random
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import user_modules
from .errors import UsageError

Function = Callable[..., Any]

_GLOBAL_GENERATORS = ("random:random.__self__", "numpy.random:rand.__self__", "torch:default_generator")
_MARSHAL_VERSION = 2  # the last whose bytes do not depend on reference counts


@dataclass(frozen=True, eq=False)
class Code:
    """On the wire, the name of its file stands for it."""

    function: Function
    # The later steps as the user wrote them, for a result that the ops which replace those cannot take.
    rest: Function | None = None
    # The random generators that the two hold, which are seeded for each sample.
    generators: list[Any] = field(default_factory=list)


def name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def refuse(name: str, _code: object) -> str:
    raise UsageError(
        f"the step {name} is Python code, which a shared daemon never takes from a client. Use "
        "feedline.local(); put one of feedline.ops in its place; or, outside named views, register a "
        'function under [ops] in the config, as mine = "module:function", and write ops.Custom("mine")'
    )


def file_name(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()


def pack(name: str, code: Code, since: float) -> bytes:
    """`since` is the time from which decoders may have imported the user's modules."""
    try:
        function = _pickled(code.function, since)
    except Exception as error:
        raise UsageError(
            f"the step {name} cannot be copied to the decoders: {error}. Let it open files, locks and "
            "connections when it is first called"
        ) from error
    try:
        rest = None if code.rest is None else _pickled(code.rest, since)
    except Exception:  # few results need it, and those get an error of their own
        rest = None
    return pickle.dumps(([os.path.abspath(folder) for folder in sys.path], function, rest))


def unpack(packed: bytes) -> Code:
    folders, function, rest = pickle.loads(packed)
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    importlib.invalidate_caches()
    generators: list[Any] = []

    @functools.cache
    def loaded(pickled: bytes) -> Function:
        unpickler = pickle.Unpickler(io.BytesIO(pickled))
        found = unpickler.load()
        generators.extend(_resolved(*unpickler.load()))
        return found

    # The rest would import torchvision, so it waits until it is needed.
    return Code(loaded(function), rest and (lambda *given: loaded(rest)(*given)), generators)


def generators_of(function: Function) -> list[Any]:
    """Those that `unpack` would find, but this process's own."""
    with contextlib.suppress(Exception):  # what cannot be pickled never reaches a decoder
        return _resolved(*_dump(function, io.BytesIO(), lambda _: False))
    return []


def _is_generator(value: object) -> bool:
    torch_kinds = (sys.modules["torch"].Generator,) if "torch" in sys.modules else ()
    kinds = (random.Random, np.random.Generator, np.random.RandomState, *torch_kinds)
    return issubclass(type(value), kinds) and type(value) is not random.SystemRandom


def _global_name(generator: object) -> str | None:
    names = (name for name in _GLOBAL_GENERATORS if name.partition(":")[0] in sys.modules)
    return next((name for name in names if pkgutil.resolve_name(name) is generator), None)


def _resolved(held: list[Any], in_modules: list[tuple[str, str]]) -> list[Any]:
    named = (getattr(sys.modules.get(module), name, None) for module, name in in_modules)
    return [*held, *filter(_is_generator, named)]


def _pickled(function: Function, since: float) -> bytes:
    def is_unimportable(module: types.ModuleType) -> bool:
        return not user_modules.is_importable(module)

    try:
        _dump(
            function,
            file := io.BytesIO(),
            lambda module: is_unimportable(module) or user_modules.has_changed(module, since),
        )
    except Exception:  # a changed module may hold what only an import can make, such as a connection
        _dump(function, file := io.BytesIO(), is_unimportable)
    return file.getvalue()


def _dump(
    function: Function, file: io.BytesIO, is_copied: Callable[[types.ModuleType], bool]
) -> tuple[list[Any], list[tuple[str, str]]]:
    """Two pickles that share their objects: the function, and then its generators, which are returned too.

    Those are the ones that it holds, and the names of the ones at the top of the modules that it imports.
    """
    import cloudpickle

    held: list[Any] = []
    in_modules: list[tuple[str, str]] = []
    seen = set(cloudpickle.list_registry_pickle_by_value())
    undo = contextlib.ExitStack()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if type(value) is types.CodeType:  # cloudpickle would drop the file's name from tracebacks
                return marshal.loads, (marshal.dumps(value, _MARSHAL_VERSION),)
            if _is_generator(value):
                if name := _global_name(value):  # as after `from random import choice`
                    return pkgutil.resolve_name, (name,)
                held.append(value)
            elif (module := user_modules.module_of(value)) and module.__name__ not in seen:
                seen.add(module.__name__)
                if is_copied(module):
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
                else:
                    names = (name for name, each in vars(module).items() if _is_generator(each))
                    in_modules.extend((module.__name__, name) for name in names)
            return super().reducer_override(value)

    with undo:
        (pickler := Pickler(file)).dump(function)
        pickler.dump(generators := (list(held), list(in_modules)))
    return generators
