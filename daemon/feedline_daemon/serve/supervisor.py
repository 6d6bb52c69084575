"""Puts a daemon together, runs it until it is told to stop, and takes it apart."""

import contextlib
import logging
import resource
import signal
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from feedline import FeedlineError
from feedline._endpoints import ipc_path

from ..processes import usable_cores, usable_memory
from .access import Access, Doorkeeper
from .budget import Budget
from .catalog import Catalog, Served
from .crew import Crew
from .handover import Handover
from .loop import Loop
from .notify import Notifier
from .scheduler import Scheduler
from .service import Service
from .sessions import Facilities
from .settings import Settings
from .transport import Transport

if TYPE_CHECKING:
    from .metrics import Metrics

_log = logging.getLogger("feedline")
_DECODERS_FOR_EACH_READER = 8
_METRICS_SECONDS = 1.0
_RELOADED = ("datasets", "allowed_keys")


def _raise_descriptor_limit() -> None:
    """Each slot of each stream is a descriptor."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Supervisor:
    """`read_settings` is called at the start, and again for each SIGHUP."""

    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        self.loop = Loop()
        self.on_started: Callable[[], object] = lambda: None
        self.on_tick: Callable[[], None] = lambda: None
        self._read_settings = read_settings
        self._settings = read_settings()
        self._notifier = Notifier()
        self._catalog = Catalog()
        self._doorkeeper: Doorkeeper | None = None
        self._metrics: Metrics | None = None
        self._metrics_due = 0.0
        self._loading = True
        self._reload_wanted = False

    def run(self) -> None:
        """Raises FeedlineError if the daemon cannot start."""
        for number in (signal.SIGTERM, signal.SIGINT):
            self.loop.on_signal(number, self.loop.stop)
        self.loop.on_signal(signal.SIGHUP, self._want_reload)
        _raise_descriptor_limit()
        with contextlib.ExitStack() as cleanup:
            self._shared = self._assemble(cleanup)
            self._service = Service(self.loop, self._settings, self._catalog, self._shared)
            self.loop.in_background(lambda: self._catalog.open(self._settings.datasets), self._adopt_datasets)
            self.loop.run(self._after_events, self._tick)
            self._notifier.send("STOPPING=1")
            _log.info("stopping")

    def _assemble(self, cleanup: contextlib.ExitStack) -> Facilities:
        settings, access = self._settings, Access.checked(self._settings)
        transport, handover = Transport(self.loop, cleanup), Handover(self.loop, cleanup)
        if access.key_pair:
            self._doorkeeper = Doorkeeper(transport.context, self.loop, access.allowed)
        for endpoint in access.endpoints:
            transport.bind(endpoint, access)
            if path := ipc_path(endpoint):
                handover.listen(path, access.group)
        if address := settings.metrics_address:
            from .metrics import Metrics

            self._metrics = Metrics(*address, cleanup)
            _log.info("metrics at %s", self._metrics.url)
        decoders = settings.decoders or usable_cores()
        readers = settings.readers or -(-decoders // _DECODERS_FOR_EACH_READER)
        crew = Crew(self.loop, readers=readers, decoders=decoders, timeout=settings.worker_timeout)
        cleanup.callback(crew.close)
        budget = Budget(settings.memory or usable_memory() // 2, settings.max_batch_bytes, decoders)
        return Facilities(transport, handover, crew, Scheduler(crew), budget)

    def _adopt_datasets(self, opened: Future[dict[str, Served]]) -> None:
        self._catalog.adopt(opened.result())
        self._loading = False

    def _want_reload(self) -> None:
        self._reload_wanted = True

    def _prepare_reload(self) -> tuple[Settings, Access, dict[str, Served]]:
        settings = self._read_settings()
        return settings, Access.checked(settings), self._catalog.open(settings.datasets)

    def _finish_reload(self, prepared: Future[tuple[Settings, Access, dict[str, Served]]]) -> None:
        self._loading = False
        try:
            settings, access, datasets = prepared.result()
        except Exception as error:
            _log.error(
                "not reloaded, and serving as before: %s",
                error,
                exc_info=not isinstance(error, FeedlineError),
            )
            return
        self._catalog.adopt(datasets)
        if self._doorkeeper:
            self._doorkeeper.allowed = access.allowed
        for name in Settings.__struct_fields__:
            if name not in _RELOADED and getattr(settings, name) != getattr(self._settings, name):
                _log.warning("the change of %s takes effect at the next start", name)
        _log.info("reloaded")

    def _after_events(self) -> None:
        crew = self._shared.crew
        if not self._service.started and not self._loading and all(worker.ready for worker in crew.workers):
            self._service.started = True
            listening = ", ".join(self._shared.transport.endpoints)
            _log.info(
                "serving on %s (decoders: %d, readers: %d)", listening, len(crew.decoders), len(crew.readers)
            )
            self._notifier.ready()
            self.on_started()
        if self._reload_wanted and self._service.started and not self._loading:
            self._reload_wanted, self._loading = False, True
            self.loop.in_background(self._prepare_reload, self._finish_reload)
        self._shared.scheduler.dispatch()

    def _tick(self) -> None:
        self._shared.crew.tick()
        self._shared.scheduler.tick()
        self._service.tick()
        self._notifier.tick(starting=not self._service.started)
        if self._metrics and self.loop.clock >= self._metrics_due:
            self._metrics_due = self.loop.clock + _METRICS_SECONDS
            self._metrics.status = self._service.status()
        self.on_tick()
