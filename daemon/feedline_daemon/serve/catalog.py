"""The datasets that a daemon serves, by name."""

import itertools
import logging

from feedline import DatasetError, FeedlineError, UsageError
from feedline_daemon.common.class_names import disagreement
from feedline_daemon.common.suggestions import unknown
from feedline_daemon.ipc import messages
from feedline_daemon.store.in_place.store import InPlaceStore
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.remote.store import RemoteStore

from .preparation.selection import Selector
from .scheduling.resources import Resource
from .settings import DatasetSettings

_log = logging.getLogger("feedline")
# With a level of its own, so that a private daemon, which logs only errors, says it too.
_label_log = _log.getChild("labels")
_label_log.setLevel(logging.WARNING)


class ServedDataset:
    """Opening one maps nothing: a database that needs indexing gets a process of its own."""

    def __init__(self, name: str, settings: DatasetSettings) -> None:
        self.name = name
        self.settings = settings
        self.fault: str | None = None
        # What the streams that are being opened wait for.
        self.progress: str | None = None
        self._logged_advice: str | None = None
        try:
            self.store = open_store(settings.path, settings.source_options)
        except DatasetError as error:
            raise DatasetError(f"dataset {name!r}: {error}") from None
        self.manifest = self.store.manifest
        self.downloader = self.store.downloader if isinstance(self.store, RemoteStore) else None
        self.selector = Selector(name, self.store)
        self._reference = self.store.reference()
        self.resource = Resource(messages.DatasetDefinition(self._reference))

    def is_same(self, other: "ServedDataset") -> bool:
        return self._reference == other._reference and self.settings == other.settings

    def check_files(self) -> None:
        """Looks at the disk, so not for the event loop."""
        try:
            self.store.check_files()
            self.fault = None
        except DatasetError as error:
            self.fault = str(error)
        if (advice := self.advice()) and advice != self._logged_advice:
            _log.warning("%s", advice)
        self._logged_advice = advice

    @property
    def outage(self) -> str | None:
        return self.downloader.counts.outages.get(self.store.location) if self.downloader else None

    def advice(self) -> str | None:
        if self.downloader and (obstacle := self.downloader.counts.cache_obstacle):
            return f"the cache takes no more of {self.name!r}, since {obstacle}; nothing is read ahead"
        if not isinstance(self.store, InPlaceStore):
            return None
        if self.store.is_mending:
            return f"an index of {self.name!r} was removed or damaged, and is being built again"
        return self.store.cache_obstacle and (
            f"the cache takes no more seek indexes of {self.name!r}, since {self.store.cache_obstacle}; "
            "a JPEG that has none there is indexed at every read"
        )


class Catalog:
    def __init__(self) -> None:
        self.datasets: dict[str, ServedDataset] = {}
        # No longer offered, but perhaps still read by streams that were open.
        self.retired: list[ServedDataset] = []
        # Those that were added while the daemon ran, and could not be opened.
        self.refused: dict[str, FeedlineError] = {}

    def __getitem__(self, name: str) -> ServedDataset:
        if error := self.refused.get(name):
            raise error.with_traceback(None)
        if name not in self.datasets:
            raise UsageError(unknown("dataset", name, self.datasets))
        return self.datasets[name]

    def open(self, wanted: dict[str, DatasetSettings]) -> dict[str, ServedDataset]:
        """Slow, so it changes nothing. A dataset whose files are as they were stays the same object."""
        opened = {name: ServedDataset(name, settings) for name, settings in wanted.items()}
        for one, other in itertools.combinations(opened.values(), 2):
            if differing := disagreement(one.manifest.classes, other.manifest.classes):
                _label_log.warning(
                    "the class %r has the labels %d and %d in %r and %r, which matters unless they are "
                    "joined or mixed. If they belong together, add the missing class folders, empty; or pack "
                    "one with --classes-from the other; or read the second with the numbers of the first, "
                    "as stream(%r, where={'source': 1})",
                    *differing,
                    one.name,
                    other.name,
                    [one.name, other.name],
                )
                break
        return {
            name: old if (old := self.datasets.get(name)) and old.is_same(served) else served
            for name, served in opened.items()
        }

    def adopt(self, opened: dict[str, ServedDataset]) -> None:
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
                for note in described.notes:
                    _label_log.warning("dataset %r: %s", name, note)
        self.datasets = opened
