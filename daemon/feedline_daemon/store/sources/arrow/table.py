"""Several files as one table: its fields, its classes and its rows."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from feedline import DatasetError

from ..file_sets import naming_notes
from .column_types import has_files, plain_columns
from .columns import column_for, feature_of, null_note
from .files import TableFiles, features_beside
from .survey import Survey
from .table_file import TableFile, reading

_BATCHES_TO_JUDGE_BY = 64


def _features(schema: pa.Schema) -> dict[str, Any]:
    with contextlib.suppress(KeyError, TypeError, ValueError, msgspec.DecodeError):
        return dict(msgspec.json.decode(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def _class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    described = {name: feature_of(feature) for name, feature in features.items()}
    return {
        name: list(map(str, feature["names"]))
        for name, feature in described.items()
        if feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list)
    }


class Table:
    """Opening it reads all columns but those of images and other files."""

    def __init__(self, files: TableFiles) -> None:
        self.files = files.data
        with reading(self.files[0]):  # for faults in the schema, which all files share
            self._read(files)

    def _read(self, files: TableFiles) -> None:
        self._schema, features = self._common_schema()
        features = features or features_beside(files)
        plain = {each.name: list(plain_columns(each.name, pa.nulls(0, each.type))) for each in self._schema}
        kinds = [(name, array.type) for name, array in itertools.chain(*plain.values())]
        small = [name for name, parts in plain.items() if not all(has_files(each.type) for _, each in parts)]
        if twice := [name for name, count in Counter(name for name, _ in kinds).items() if count > 1]:
            raise DatasetError(f"{self.files[0]} has two columns named {twice[0]!r}; rename one")
        surveys = {name: Survey() for name, _ in kinds}
        self.counts = [self._survey(file, small, surveys) for file in self.files]
        if not any(self.counts) or not kinds:
            raise DatasetError(f"{self.files[0]} has no {'rows' if kinds else 'columns'}")
        self._survey_files([name for name, kind in kinds if has_files(kind)], surveys)
        self.columns = [
            column_for(name, kind, feature_of(features.get(name)), surveys[name]) for name, kind in kinds
        ]
        self.fields = [column.field for column in self.columns]
        self.notes = naming_notes(self.files)
        self.notes += filter(None, (null_note(each, surveys[each.field.name]) for each in self.columns))
        self.classes = self._classes(features)

    def _common_schema(self) -> tuple[pa.Schema, dict[str, Any]]:
        """With Hugging Face's description of the columns."""
        schema = pa.schema([])
        features: dict[str, Any] = {}
        for file in self.files:
            with reading(file):
                own = TableFile(file).schema
                if len(set(own.names)) < len(own):
                    twice = Counter(own.names).most_common(1)[0][0]
                    raise DatasetError(f"{file} has two columns named {twice!r}; rename one")
                described = _features(own)
                if features and described and _class_names(described) != _class_names(features):
                    raise DatasetError(
                        f"{file} has other class names than the files before it; take it alone"
                    )
            features = features or described
            try:
                schema = pa.unify_schemas([schema, own], promote_options="permissive")
            except pa.ArrowException as error:
                raise DatasetError(f"{file} has other columns than the files before it: {error}") from None
        return schema, features

    def _survey(self, file: Path, small: list[str], surveys: dict[str, Survey]) -> int:
        """Returns its number of rows."""
        rows = 0
        with reading(file):
            for batch in TableFile(file).batches(small):
                for name, array in self.arrays(batch, small).items():
                    surveys[name].add(array, file, rows)
                rows += batch.num_rows
        return rows

    def _survey_files(self, names: list[str], surveys: dict[str, Survey]) -> None:
        left = _BATCHES_TO_JUDGE_BY if names else 0
        for file in self.files:
            with reading(file):
                for batch in itertools.islice(TableFile(file).batches(), left) if left else ():
                    arrays, left = self.arrays(batch), left - 1
                    for name in names:
                        surveys[name].add_files(arrays[name])
                    if not any(surveys[name].wants_files for name in names):
                        return

    def _classes(self, features: dict[str, Any]) -> list[str] | None:
        numbers = {field.name for field in self.fields if field.dtype}
        labels = {name: names for name, names in _class_names(features).items() if name in numbers and names}
        if not labels:
            return None
        chosen = "label" if "label" in labels else next(iter(labels))
        if len(labels) > 1:
            self.notes.append(f"{', '.join(map(repr, labels))} have class names; `classes` are {chosen!r}'s")
        return labels[chosen]

    def arrays(self, batch: pa.RecordBatch, columns: list[str] | None = None) -> dict[str, pa.Array]:
        """By field, of one type in all files. A column that a file lacks is null."""

        def of(column: pa.Field) -> Iterator[tuple[str, pa.Array]]:
            position = batch.schema.get_field_index(column.name)
            array = batch.column(position) if position >= 0 else pa.nulls(batch.num_rows, column.type)
            return plain_columns(column.name, array if array.type == column.type else array.cast(column.type))

        wanted = (column for column in self._schema if columns is None or column.name in columns)
        return dict(itertools.chain.from_iterable(map(of, wanted)))
