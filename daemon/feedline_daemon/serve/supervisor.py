"""Puts a daemon together, runs it until it is told to stop, and takes it apart."""

import contextlib
import logging
import resource
import signal
import sys
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from feedline import DaemonError, FeedlineError
from feedline.protocol.endpoints import ipc_path
from feedline.protocol.private_daemon import HOLDS_SIGNAL
from feedline_daemon.common.processes import usable_cores, usable_memory
from feedline_daemon.store.remote.downloader_process import ticket_listeners

from .catalog import Catalog, ServedDataset
from .event_loop import EventLoop
from .frontend.access import Access, KeyChecker
from .frontend.descriptor_passing import DescriptorPassing
from .frontend.record_names import RecordNames
from .frontend.service import Service
from .frontend.sessions import Facilities
from .frontend.transport import Transport
from .holds import Holds
from .monitoring.systemd import SystemdNotifier
from .scheduling.budget import Budget
from .scheduling.scheduler import Scheduler
from .scheduling.worker_pool import WorkerPool
from .settings import Settings

if TYPE_CHECKING:
    from .monitoring.metrics import Metrics

_log = logging.getLogger("feedline")
_DECODERS_FOR_EACH_READER = 8
_METRICS_SECONDS = 1.0
# How long a background thread may keep the event loop waiting, after each of the loop's system calls.
_SWITCH_SECONDS = 0.0002
_RELOADED = ("datasets", "allowed_keys")


def _raise_descriptor_limit() -> None:
    """Each slot of each stream is a descriptor."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Supervisor:
    """`read_settings` is called at the start, and again for each SIGHUP."""

    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        self.loop = EventLoop()
        self.on_started: Callable[[], object] = lambda: None
        self.on_tick: Callable[[], None] = lambda: None
        self._read_settings = read_settings
        self._settings = read_settings()
        self._notifier = SystemdNotifier()
        self._catalog = Catalog()
        self._key_checker: KeyChecker | None = None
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
        sys.setswitchinterval(_SWITCH_SECONDS)
        with contextlib.ExitStack() as cleanup:
            self._shared = self._assemble(cleanup)
            self._service = Service(self.loop, self._settings, self._catalog, self._shared)
            self._open_datasets()
            self.loop.run(self._after_events, self._tick)
            self._notifier.send("STOPPING=1")
            _log.info("stopping")

    def _assemble(self, cleanup: contextlib.ExitStack) -> Facilities:
        settings, access = self._settings, Access.checked(self._settings)
        transport, descriptor_passing = Transport(self.loop, cleanup), DescriptorPassing(self.loop, cleanup)
        if access.key_pair:
            self._key_checker = KeyChecker(transport.context, self.loop, access.allowed)
        for endpoint in access.endpoints:
            transport.bind(endpoint, access)
            if path := ipc_path(endpoint):
                descriptor_passing.listen(path, access.group)
        if address := settings.metrics_address:
            from .monitoring.metrics import Metrics

            self._metrics = Metrics(*address, cleanup)
            _log.info("metrics at %s", self._metrics.url)
        decoders = 1 if settings.holds_folder else self._most_decoders
        readers = self._readers_for(decoders)
        pool = WorkerPool(self.loop, readers=readers, decoders=decoders, timeout=settings.worker_timeout)
        cleanup.callback(pool.close)
        budget = Budget(settings.memory or usable_memory() // 2, settings.max_batch_bytes, decoders)
        scheduler = Scheduler(pool)
        ticket_listeners.append(lambda ended: self.loop.post(lambda: scheduler.deferred.end_tickets(ended)))
        return Facilities(
            self.loop, transport, descriptor_passing, pool, scheduler, budget, RecordNames(self.loop)
        )

    @property
    def _most_decoders(self) -> int:
        return self._settings.decoders or usable_cores()

    def _readers_for(self, decoders: int) -> int:
        return self._settings.readers or -(-decoders // _DECODERS_FOR_EACH_READER)

    def _set_decoders(self, wanted: int) -> None:
        self._shared.budget.decoders = decoders = min(wanted, self._most_decoders)
        self._shared.pool.resize("decoder", decoders)
        self._shared.pool.resize("reader", self._readers_for(decoders))

    def _open_datasets(self) -> None:
        if folder := self._settings.holds_folder:
            holds = Holds(self.loop, folder, self._catalog, self._set_decoders, self._finish_loading)
            for number in (HOLDS_SIGNAL, signal.SIGHUP):  # a reload would take its datasets away
                self.loop.on_signal(number, holds.look)
            holds.look()
        else:
            self.loop.in_background(lambda: self._catalog.open(self._settings.datasets), self._adopt_datasets)

    def _finish_loading(self) -> None:
        self._loading = False

    def _adopt_datasets(self, opened: Future[dict[str, ServedDataset]]) -> None:
        try:
            self._catalog.adopt(opened.result())
        except FeedlineError:
            raise
        except Exception as error:
            _log.exception("opening the datasets failed")
            raise DaemonError(f"cannot open the datasets: {error!r}") from None
        self._finish_loading()

    def _want_reload(self) -> None:
        self._reload_wanted = True

    def _prepare_reload(self) -> tuple[Settings, Access, dict[str, ServedDataset]]:
        settings = self._read_settings()
        return settings, Access.checked(settings), self._catalog.open(settings.datasets)

    def _finish_reload(self, prepared: Future[tuple[Settings, Access, dict[str, ServedDataset]]]) -> None:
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
        if self._key_checker:
            self._key_checker.allowed = access.allowed
        for name in Settings.__struct_fields__:
            if name not in _RELOADED and getattr(settings, name) != getattr(self._settings, name):
                _log.warning("the change of %s takes effect at the next start", name)
        _log.info("reloaded")

    def _after_events(self) -> None:
        pool = self._shared.pool
        if not self._service.started and not self._loading and all(worker.ready for worker in pool.workers):
            self._service.started = True
            listening = ", ".join(self._shared.transport.endpoints)
            _log.info(
                "serving on %s (decoders: %d, readers: %d)", listening, len(pool.decoders), len(pool.readers)
            )
            self._notifier.ready()
            self.on_started()
        if self._reload_wanted and self._service.started and not self._loading:
            self._reload_wanted, self._loading = False, True
            self.loop.in_background(self._prepare_reload, self._finish_reload)
        try:
            self._shared.scheduler.dispatch()
        finally:
            self._shared.transport.flush()

    def _tick(self) -> None:
        self._shared.pool.tick()
        self._shared.scheduler.tick()
        self._service.tick()
        self._notifier.tick(starting=not self._service.started)
        if self._metrics and self.loop.clock >= self._metrics_due:
            self._metrics_due = self.loop.clock + _METRICS_SECONDS
            self._metrics.status = self._service.status()
        self.on_tick()
