"""The TOML config file."""

import os
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from feedline import UsageError
from feedline.protocol.endpoints import ipc_path
from feedline.protocol.urls import as_url
from feedline_daemon.common.sizes import parse_size
from feedline_daemon.common.suggestions import unknown

from .settings import DatasetSettings, Settings

_MAX_FILE_BYTES = 16 << 20
_SIZES = ("memory", "max_batch_bytes")
_LISTS = ("endpoints", "allowed_keys", "python_path")


def _convert(table: dict[str, Any], kind: type[msgspec.Struct], prefix: str) -> dict[str, Any]:
    """Key by key, so that an error names its own."""
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    converted = {}
    for key, value in table.items():
        if key not in types:
            misplaced = prefix and key in Settings.__struct_fields__
            raise UsageError(
                f"{prefix}{key}: {key!r} belongs at the top of the file, above the first [table]"
                if misplaced
                else f"{prefix}{key}: {unknown('key', key, types)}"
            )
        try:
            value = parse_size(value) if key in _SIZES and isinstance(value, str) else value
            value = [value] if key in _LISTS and isinstance(value, str) else value
            converted[key] = msgspec.convert(value, types[key], strict=isinstance(value, bool))
        except (msgspec.ValidationError, ValueError) as error:
            raise UsageError(f"{prefix}{key} = {value!r} is wrong: {_explain(error, types[key])}") from None
    return converted


def _explain(error: Exception, kind: Any) -> str:
    info = msgspec.inspect.type_info(kind)
    choices = [value for each in getattr(info, "types", [info]) for value in getattr(each, "values", ())]
    return (
        f"it must be one of {', '.join(choices)}"
        if choices
        else str(error).replace("`", "").replace(" | null", "")
    )


def dataset_settings(name: str, given: Any) -> DatasetSettings:
    """From a path, or a table with one."""
    if name in Settings.__struct_fields__ and not isinstance(given, dict):
        raise UsageError(f"datasets.{name}: {name!r} belongs at the top of the file, above the first [table]")
    converted = _convert(
        given if isinstance(given, dict) else {"path": given}, DatasetSettings, f"datasets.{name}."
    )
    if not converted.get("path"):
        raise UsageError(f"datasets.{name} needs a path")
    converted["path"] = as_url(converted["path"]) or converted["path"]
    return DatasetSettings(**converted)


def from_table(table: dict[str, Any]) -> Settings:
    table = dict(table)
    datasets = table.pop("datasets", {})
    if not isinstance(datasets, dict):
        raise UsageError('datasets must be a table, as in [datasets] and then train = "/data/train"')
    served = {name: dataset_settings(name, given) for name, given in datasets.items()}
    return Settings(datasets=served, **_convert(table, Settings, ""))


def load(file: Path) -> Settings:
    """Paths in it start from its own folder."""

    def beside(path: str) -> str:
        return os.path.join(file.absolute().parent, os.path.expanduser(path))

    try:
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise UsageError("it is larger than 16 MiB")
        settings = from_table(tomllib.loads(file.read_text("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"cannot read the config {file}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{file} is not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    replace = msgspec.structs.replace
    return replace(
        settings,
        datasets={
            name: replace(each.with_paths(beside), path=as_url(each.path) or beside(each.path))
            for name, each in settings.datasets.items()
        },
        python_path=[*map(beside, settings.python_path), beside("")],
        endpoints=[
            f"ipc://{beside(path)}" if (path := ipc_path(each)) and path[0] not in "@*" else each
            for each in settings.endpoints
        ],
        secret_key=settings.secret_key and beside(settings.secret_key),
        allowed_keys=settings.allowed_keys
        and [beside(key) if os.path.exists(beside(key)) else key for key in settings.allowed_keys],
    )
