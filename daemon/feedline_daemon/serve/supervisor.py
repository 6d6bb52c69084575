"""Puts a daemon together, runs it until it is told to stop, and takes it apart."""

import contextlib
import logging
import resource
import signal
from collections.abc import Callable
from concurrent.futures import Future

from feedline._endpoints import default_endpoints, ipc_path

from ..processes import usable_cores, usable_memory
from . import endpoints, status
from .budget import Budget
from .catalog import Catalog, Served
from .crew import Crew
from .handover import Handover
from .loop import Loop
from .scheduler import Scheduler
from .service import Service
from .sessions import Facilities
from .settings import Settings
from .transport import Transport

_log = logging.getLogger("feedline")
_DECODERS_FOR_EACH_READER = 8


def _raise_descriptor_limit() -> None:
    """Each slot of each stream is a descriptor."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self.loop = Loop()
        self.on_started: Callable[[], object] = lambda: None
        self.on_tick: Callable[[], None] = lambda: None
        self._settings = settings
        self._catalog = Catalog()
        self._datasets_open = False

    def run(self) -> None:
        """Raises FeedlineError if the daemon cannot start."""
        for number in (signal.SIGTERM, signal.SIGINT):
            self.loop.on_signal(number, self.loop.stop)
        _raise_descriptor_limit()
        with contextlib.ExitStack() as cleanup:
            self._shared = self._assemble(cleanup)
            self._service = Service(self.loop, self._settings, self._catalog, self._shared)
            self._service.status = lambda: status.report(self._service, self._catalog, self._shared)
            self.loop.in_background(self._open_datasets, self._adopt_datasets)
            self.loop.run(self._after_events, self._tick)

    def _assemble(self, cleanup: contextlib.ExitStack) -> Facilities:
        settings = self._settings
        listed = list(dict.fromkeys(settings.endpoints or default_endpoints()))
        for endpoint in listed:
            endpoints.check(endpoint)
        transport, handover = Transport(self.loop, cleanup), Handover(self.loop, cleanup)
        for endpoint in listed:
            transport.bind(endpoint)
            if path := ipc_path(endpoint):
                handover.listen(path)
        decoders = settings.decoders or usable_cores()
        readers = settings.readers or -(-decoders // _DECODERS_FOR_EACH_READER)
        crew = Crew(self.loop, readers=readers, decoders=decoders, timeout=settings.worker_timeout)
        cleanup.callback(crew.close)
        budget = Budget(settings.memory or usable_memory() // 2, settings.max_batch_bytes, decoders)
        return Facilities(transport, handover, crew, Scheduler(crew), budget)

    def _open_datasets(self) -> dict[str, Served]:
        return {name: Served(name, settings) for name, settings in self._settings.datasets.items()}

    def _adopt_datasets(self, opened: Future[dict[str, Served]]) -> None:
        self._catalog.datasets = opened.result()
        self._datasets_open = True

    def _after_events(self) -> None:
        crew = self._shared.crew
        if not self._service.started and self._datasets_open and all(worker.ready for worker in crew.workers):
            self._service.started = True
            for name, served in self._catalog.datasets.items():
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
            listening = ", ".join(self._shared.transport.endpoints)
            _log.info(
                "serving on %s (decoders: %d, readers: %d)", listening, len(crew.decoders), len(crew.readers)
            )
            self.on_started()
        self._shared.scheduler.dispatch()

    def _tick(self) -> None:
        self._shared.crew.tick()
        self._service.tick()
        self.on_tick()
