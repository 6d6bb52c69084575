"""The datasets that a daemon serves, by name."""

import difflib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from feedline import DatasetError, UsageError
from feedline._wire import Message

from ..store.dataset import Store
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
    """Opening one reads its manifest and looks at its files' sizes; nothing is mapped."""

    def __init__(self, name: str, settings: DatasetSettings) -> None:
        self.name = name
        self.settings = settings
        try:
            self.store = Store.open(Path(settings.path).absolute())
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

    def name_record(self, index: int) -> str:
        return f"{self.store.name_record(index)} of dataset {self.name!r} at {self.settings.path}"


class Catalog:
    def __init__(self) -> None:
        self.datasets: dict[str, Served] = {}

    def __getitem__(self, name: str) -> Served:
        if name not in self.datasets:
            raise UsageError(unknown("dataset", name, self.datasets))
        return self.datasets[name]
