"""Answers clients' requests. Whatever one of them sends, the others go on."""

import logging
from collections.abc import Callable
from concurrent.futures import Future

from feedline import DaemonError, FeedlineError, UsageError, __version__, _wire
from feedline._wire import Message

from . import recipes, requests, status
from .catalog import Catalog, Served
from .loop import Loop
from .planning import Planner
from .sessions import Facilities, Session
from .settings import Settings
from .watching import FileWatch

_log = logging.getLogger("feedline")

# After this long, a daemon that is still starting says so in its status instead of asking for patience.
_QUIET_START_SECONDS = 5.0
_SPARE_BACKGROUND_TASKS = 64


class Service:
    def __init__(self, loop: Loop, settings: Settings, catalog: Catalog, shared: Facilities) -> None:
        self._loop = loop
        self._settings = settings
        self._catalog = catalog
        self._shared = shared
        self._opening: dict[bytes, requests.Open] = {}
        self.sessions: dict[bytes, Session] = {}
        self.started = False
        self._background_tasks = 0
        self._files = FileWatch(loop, catalog)
        shared.transport.on_request, shared.transport.on_gone = self._on_request, self._close

    def status(self) -> Message:
        problems = [] if self.started else ["the daemon is still starting"]
        problems += ["a dataset's disk does not answer"] * self._files.is_overdue
        return status.report(self.sessions.values(), self._catalog.datasets.values(), self._shared, problems)

    def _on_request(self, peer: bytes, data: memoryview) -> None:
        self._answering(peer, lambda: self._handle(peer, requests.parse(data)))

    def _answering(self, peer: bytes, work: Callable[[], Message | None]) -> None:
        try:
            answer = work()
        except FeedlineError as error:
            answer = _wire.error_message(error)
        except Exception as error:
            _log.exception("a request failed")
            answer = _wire.error_message(DaemonError(f"the daemon failed at this request: {error!r}"))
        if answer:
            self._shared.transport.send(peer, answer)

    def _in_background(
        self, peer: bytes, work: Callable[[], object], then: Callable[[Future], Message | None]
    ) -> None:
        def finish(future: Future) -> None:
            self._background_tasks -= 1
            self._answering(peer, lambda: then(future))

        if self._background_tasks >= self._settings.max_streams + _SPARE_BACKGROUND_TASKS:
            raise DaemonError("the daemon has too many questions in hand; is its disk answering?")
        self._background_tasks += 1
        self._loop.in_background(work, finish)

    def _handle(self, peer: bytes, request: requests.Request) -> Message | None:
        session = self.sessions.get(peer)
        match request:
            case requests.Fetch() if session:
                session.fetch(request)
            case requests.Cancel() if session:
                session.cancel(request.slot)
            case requests.Ping() if session or peer in self._opening:
                if session:
                    session.waited.add(request.waited)
                return {"type": "pong"}
            case requests.Fetch() | requests.Cancel() | requests.Ping():
                return {"type": "no_stream"}
            case requests.Status() if self.started or self._loop.clock > _QUIET_START_SECONDS:
                self._files.after_a_look(
                    lambda: self._answering(peer, lambda: {"type": "status", "status": self.status()})
                )
            case _ if not self.started:
                return {"type": "wait"}
            case requests.Describe():
                return {"type": "dataset", **self._catalog[request.dataset].describe()}
            case requests.Measure(dataset=name, spec=spec, history=history):
                served = self._catalog[name]
                self._in_background(
                    peer,
                    lambda: Planner(served, spec).plan().steps(history),
                    lambda future: {"type": "measured", "steps": future.result()},
                )
            case requests.Open():
                self._open(peer, request)
        return None

    def _open(self, peer: bytes, request: requests.Open) -> None:
        # A client that has redialled leaves behind a connection that may not look dead for a while.
        for streams in (self.sessions, self._opening):
            for other in [other for other, each in streams.items() if each.stream_id == request.stream_id]:
                self._close(other)
        served, limit = self._catalog[request.dataset], self._settings.max_streams
        if peer in self._opening or peer in self.sessions:
            raise UsageError("this connection has a stream already; make another for the next")
        if len(self.sessions) + len(self._opening) >= limit:
            raise UsageError(f"the daemon has its limit of {limit} streams; close some, or raise max_streams")
        self._in_background(
            peer,
            lambda: recipes.prepare(served, request.spec, self._settings),
            lambda future: self._finish_opening(peer, request, served, future),
        )
        self._opening[peer] = request
        self._shared.transport.watch_sender(peer)

    def _finish_opening(
        self, peer: bytes, request: requests.Open, served: Served, recipe: Future[recipes.Recipe]
    ) -> Message | None:
        if self._opening.get(peer) is not request:
            return None
        del self._opening[peer]
        session = self.sessions[peer] = Session(peer, request, served, recipe.result(), self._shared)
        return {
            "type": "opened",
            "steps": session.recipe.plan.steps(),
            "prefetch": session.prefetch,
            "fingerprint": served.manifest.fingerprint,
            "counts": session.recipe.counts,
            "order": session.recipe.order,
            "pixels": f"feedline {__version__}, OpenCV {self._shared.crew.versions['opencv']}",
        }

    def _close(self, peer: bytes) -> None:
        self._shared.transport.unwatch(peer)
        self._opening.pop(peer, None)
        if session := self.sessions.pop(peer, None):
            session.close()
            self._shared.handover.discard(session.stream_id)

    def tick(self) -> None:
        self._shared.transport.tick()
        self._shared.handover.tick({session.stream_id for session in self.sessions.values()})
        if not self.sessions:
            self._shared.scheduler.trim()
        self._forget_retired()
        self._files.tick()

    def _forget_retired(self) -> None:
        if self._catalog.retired and not self._opening:
            in_use = {session.served for session in self.sessions.values()}
            for served in set(self._catalog.retired) - in_use:
                self._catalog.retired.remove(served)
                self._shared.crew.forget(served.resource)
