"""The datasets that a daemon serves, by name."""

import logging
import os
import shlex
from pathlib import Path

import msgspec

from feedline import DatasetError, UsageError
from feedline._wire import Message

from ..store.opening import open_store
from ..suggestions import unknown
from .crew import Resource
from .selecting import Selector
from .settings import DatasetSettings

_log = logging.getLogger("feedline")


class Served:
    """Opening one maps nothing: a database that needs indexing gets a process of its own."""

    def __init__(self, name: str, settings: DatasetSettings) -> None:
        self.name = name
        self.settings = settings
        self.fault: str | None = None
        try:
            self.store = open_store(Path(settings.path), settings.reading)
        except DatasetError as error:
            raise DatasetError(f"dataset {name!r}: {error}") from None
        self.manifest = self.store.manifest
        self.selector = Selector(name, self.store)
        self.resource = Resource(
            {
                "type": "dataset",
                "directory": str(self.store.directory),
                "manifest": msgspec.json.encode(self.manifest),
                "stamps": self.store.stamps(),
            }
        )

    def is_same(self, other: "Served") -> bool:
        same_files = all(
            self.resource.definition[key] == other.resource.definition[key] for key in ("stamps", "manifest")
        )
        return same_files and self.settings == other.settings

    def check_files(self) -> None:
        """Looks at the disk, so not for the event loop."""
        try:
            self.store.check_files()
            self.fault = None
        except DatasetError as error:
            self.fault = str(error)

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
        # No longer offered, but perhaps still read by streams that were open.
        self.retired: list[Served] = []

    def __getitem__(self, name: str) -> Served:
        if name not in self.datasets:
            raise UsageError(unknown("dataset", name, self.datasets))
        return self.datasets[name]

    def open(self, wanted: dict[str, DatasetSettings]) -> dict[str, Served]:
        """Slow, so it changes nothing. A dataset whose files are as they were stays the same object."""
        opened = {name: Served(name, settings) for name, settings in wanted.items()}
        return {
            name: old if (old := self.datasets.get(name)) and old.is_same(served) else served
            for name, served in opened.items()
        }

    def adopt(self, opened: dict[str, Served]) -> None:
        for name, served in self.datasets.items():
            if opened.get(name) is not served:
                self.retired.append(served)
                if name not in opened:
                    _log.info("dataset %r is no longer offered", name)
        for name, served in opened.items():
            if self.datasets.get(name) is not served:
                described = served.manifest
                _log.info(
                    "dataset %r: %d records, %s, at %s",
                    name,
                    described.records,
                    described.layout,
                    served.settings.path,
                )
                if advice := served.advice():
                    _log.info("%s", advice)
        self.datasets = opened
