"""The datasets that a daemon serves, by name."""

import difflib
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

import msgspec

from feedline import DatasetError, UsageError
from feedline._wire import Message

from ..store.opening import open_store
from .crew import Resource
from .settings import DatasetSettings


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(name, known, n=1)
    hint = (
        f"did you mean {close[0]!r}?" if close else f"there are {', '.join(map(repr, known[:40])) or 'none'}"
    )
    return f"there is no {what} {name!r}; {hint}"


class Served:
    """Opening one maps nothing: a database that needs indexing gets a process of its own."""

    def __init__(self, name: str, settings: DatasetSettings) -> None:
        self.name = name
        self.settings = settings
        try:
            self.store = open_store(Path(settings.path), settings.reading)
        except DatasetError as error:
            raise DatasetError(f"dataset {name!r}: {error}") from None
        self.manifest = self.store.manifest
        self.resource = Resource(
            {
                "type": "dataset",
                "directory": str(self.store.directory),
                "manifest": msgspec.json.encode(self.manifest),
                "stamps": self.store.stamps(),
            }
        )

    def describe(self) -> Message:
        return {
            "records": self.manifest.records,
            "fields": {field.name: field.describe() for field in self.manifest.fields},
            "classes": self.manifest.classes,
            "vocabulary": self.manifest.vocabulary,
            "fingerprint": self.manifest.fingerprint,
        }

    def advice(self) -> str | None:
        if not self.manifest.lacks_seek_index:
            return None
        given = msgspec.to_builtins(self.settings.reading)
        flags = [
            word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", str(value))
        ]
        command = shlex.join(["feedline", "index", os.path.abspath(self.settings.path), *flags])
        return f"{self.name!r} has no seek index; its JPEGs decode several times faster after `{command}`"

    def name_record(self, index: int) -> str:
        return f"{self.store.name_record(index)} of dataset {self.name!r} at {self.settings.path}"


class Catalog:
    def __init__(self) -> None:
        self.datasets: dict[str, Served] = {}

    def __getitem__(self, name: str) -> Served:
        if name not in self.datasets:
            raise UsageError(unknown("dataset", name, self.datasets))
        return self.datasets[name]
