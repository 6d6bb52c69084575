"""The user's own modules. A decoder imports them itself, unless that would give it other code than ours."""

import argparse
import ast
import contextlib
import sys
import types
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_CONSTANTS = (bool, int, float, str, tuple, type(None))


def module_of(value: Any) -> types.ModuleType | None:
    """That of a function or a class, or a module itself, if it is neither the main script nor a library."""
    if isinstance(value, type | types.FunctionType):
        value = sys.modules.get(str(value.__module__))
    if not isinstance(value, types.ModuleType) or not isinstance(file := vars(value).get("__file__"), str):
        return None
    package = value.__name__.partition(".")[0]
    is_library = (
        package in sys.stdlib_module_names
        or package == __name__.partition(".")[0]
        or _LIBRARY_FOLDERS.intersection(Path(file).parts)
    )
    return None if is_library or package == "__main__" or value.__name__ not in sys.modules else value


def is_importable(module: types.ModuleType) -> bool:
    """One that was loaded straight from its file may not be."""
    package = module.__name__.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def has_changed(module: types.ModuleType, since: float) -> bool:
    """Whether an import may give other code or settings: in it, or in a module of the user's that it uses."""
    used = {module, *filter(None, map(module_of, list(vars(module).values())))}
    return any(_was_changed(each, since) for each in used)


def _was_changed(module: types.ModuleType, since: float) -> bool:
    """Its file was edited, or a constant was set. What a config object held at first cannot be known."""
    if any(map(_is_config_object, vars(module).values())):
        return True
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        file = Path(str(module.__file__))
        return file.stat().st_mtime > since or _differs(module, ast.parse(file.read_bytes()).body)
    return False


def _is_config_object(value: Any) -> bool:
    """As from argparse, a dataclass, yacs or OmegaConf."""
    kind = type(value)
    is_mapping = (
        issubclass(kind, Mapping) and kind.__module__.partition(".")[0] not in sys.stdlib_module_names
    )
    return is_mapping or issubclass(kind, argparse.Namespace | types.SimpleNamespace) or is_dataclass(kind)


def _differs(owner: types.ModuleType | type, body: list[ast.stmt]) -> bool:
    """Whether a name that this body leaves with a literal value has another now, also within its classes."""
    literals, now = {}, vars(owner)
    for statement in body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                literals[name] = ...
                with contextlib.suppress(ValueError, TypeError):
                    literals[name] = ast.literal_eval(value)
            case ast.ImportFrom(_, names):  # what such a dict or list held at first is not written here
                if any(isinstance(now.get(each.asname or each.name), dict | list) for each in names):
                    return True
            # Other metaclasses, such as Enum's, and slots replace the values.
            case ast.ClassDef(name) if type(now.get(name)) is type and not hasattr(now[name], "__slots__"):
                if _differs(now[name], statement.body):
                    return True
    return any(
        type(value := now.get(name, written)) is not type(written) or repr(value) != repr(written)
        for name, written in literals.items()
        if _is_setting(written)
    )


def _is_setting(value: Any) -> bool:
    """An empty dict or list is a registry or a cache, which the decoders' own import fills."""
    return isinstance(value, _CONSTANTS) or (isinstance(value, dict | list) and bool(value))
