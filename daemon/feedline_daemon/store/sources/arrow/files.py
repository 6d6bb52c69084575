"""Which files make up a table. Nothing here needs pyarrow."""

import importlib.util
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from feedline import DatasetError

from ..file_sets import refuse_gaps
from ..patterns import files_named

SUFFIXES = (".arrow", ".feather", ".parquet")
PARQUET = b"PAR1"

_SPLIT_NAME = re.compile(r"[\w.]+")
_MAX_JSON_BYTES = 256 << 20
Document = TypeVar("Document")


class _DataFile(msgspec.Struct):
    filename: Annotated[str, msgspec.Meta(pattern=r"^[^/\x00]+$")]


class _State(msgspec.Struct):
    files: list[_DataFile] = msgspec.field(name="_data_files")
    indices: list[Any] | None = msgspec.field(name="_indices_data_files", default=None)


class _Splits(msgspec.Struct):
    splits: Annotated[list[str], msgspec.Meta(min_length=1)]


class _Info(msgspec.Struct):
    features: dict[str, Any] | None = None
    splits: dict[str, Any] | None = None


class TableFiles(NamedTuple):
    data: list[Path]
    # What else says how they are read.
    beside: list[Path]


def require_pyarrow(path: Path) -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise DatasetError(f"reading {path} needs pyarrow, the extra `arrow`: pip install pyarrow")


def _read(file: Path, kind: type[Document]) -> Document:
    try:
        if file.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError("it is larger than the limit of 256 MiB")
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=kind)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DatasetError(
            f"{file} is not as `datasets` writes it ({error}); save the dataset again, or name its .arrow "
            "files with a pattern"
        ) from None


def features_beside(files: TableFiles) -> dict[str, Any]:
    infos = [file for file in files.beside if file.name == "dataset_info.json"]
    return (_read(infos[0], _Info).features if infos else None) or {}


def _saved(state_file: Path) -> list[Path]:
    state = _read(state_file, _State)
    if state.indices:
        raise DatasetError(
            f"{state_file} selects rows through another file, as early releases of `datasets` did; "
            "load the dataset, and save it again"
        )
    files = [state_file.parent / each.filename for each in state.files]
    for file in files:
        if not file.is_file():
            raise DatasetError(f"{file} is missing, though {state_file} lists it; copy or save it again")
    if not files:
        raise DatasetError(f"{state_file} lists no files, so the dataset has no records")
    return files


def _refuse_several_splits(folder: Path, files: list[Path]) -> None:
    """The cache of `load_dataset` has all splits in one folder, as NAME-SPLIT[-00000-of-00002].arrow."""
    named = [
        (split, pattern)
        for split in _read(folder / "dataset_info.json", _Info).splits or {}
        for pattern in (f"*-{split}.arrow", f"*-{split}-[0-9]*.arrow")
        if _SPLIT_NAME.fullmatch(split) and any(file.match(pattern) for file in files)
    ]
    if len(named) > 1:
        raise DatasetError(
            f"{folder} holds the splits {', '.join(split for split, _ in named)}; name one, as in "
            f"{shlex.quote(str(folder / named[0][1]))}"
        )


def _without_caches(files: list[Path]) -> list[Path]:
    """Those are what `map`, `filter` and `shuffle` left."""
    return [file for file in files if not file.name.startswith("cache-")]


def _of_folder(folder: Path) -> TableFiles:
    if (splits := folder / "dataset_dict.json").is_file():
        names = _read(splits, _Splits).splits
        raise DatasetError(
            f"{folder} holds the splits {', '.join(names)}; name one, such as {folder / names[0]}"
        )
    files = files_named(folder, SUFFIXES)
    files = [file for file in files if file.suffix != ".parquet"] or files
    info, state = folder / "dataset_info.json", folder / "state.json"
    beside = [info] if info.is_file() else []
    if state.is_file() and (beside or any(file.suffix == ".arrow" for file in files)):
        return TableFiles(_saved(state), [*beside, state])
    files = _without_caches(files)
    if files and beside:
        _refuse_several_splits(folder, files)
    refuse_gaps(files)
    return TableFiles(files, beside)


def table_files(path: Path) -> TableFiles:
    """With no data for a path that names no table."""
    if path.is_dir():
        return _of_folder(path)
    files = files_named(path, SUFFIXES)
    return TableFiles(_without_caches(files) or files, [])
