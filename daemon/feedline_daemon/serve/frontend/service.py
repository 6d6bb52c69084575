"""Answers clients' requests. Whatever one of them sends, the others go on."""

import functools
from collections.abc import Callable
from concurrent.futures import Future

from feedline import DaemonError, UsageError
from feedline.protocol import answers
from feedline.protocol.encoding import MAX_FRAME_BYTES, MAX_REQUEST_BYTES, REVISION, Message
from feedline.protocol.spec import Spec

from ..catalog import Catalog, ServedDataset
from ..event_loop import EventLoop
from ..failures import explained
from ..monitoring import status
from ..monitoring.file_watch import FileWatch
from ..preparation import prepared_stream
from ..preparation.chosen import choose
from ..preparation.planner import Planner
from ..scheduling.budget import NoRoomError
from ..settings import Settings
from . import requests
from .sessions import Facilities, Session

# After this long, a daemon that is still starting says so in its status instead of asking for patience.
_QUIET_START_SECONDS = 5.0
_SPARE_BACKGROUND_TASKS = 64
# A client gives a pool's daemons one second to refuse its stream, and the loop's timers may be 0.2 s late.
_ROOM_SECONDS = 0.3
_PIXELS = "feedline {feedline}, pixel version {pixels}, OpenCV {OpenCV}, Pillow {Pillow}"


class Service:
    def __init__(self, loop: EventLoop, settings: Settings, catalog: Catalog, shared: Facilities) -> None:
        self._loop = loop
        self._settings = settings
        # Only its owner can reach a daemon that takes code.
        self._request_limit = MAX_FRAME_BYTES if settings.code_folder else MAX_REQUEST_BYTES
        self._catalog = catalog
        self._shared = shared
        self._opening: dict[bytes, requests.Open] = {}
        # Of those that have a place within max_streams: their datasets, once they are known.
        self._chosen: dict[bytes, list[ServedDataset]] = {}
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
        self._answering(peer, lambda: self._handle(peer, requests.parse(data, self._request_limit)))

    def _answering(self, peer: bytes, work: Callable[[], answers.Answer | None]) -> None:
        try:
            answer = work()
        except Exception as error:
            answer = answers.Failed.of(explained(error))
        if answer:
            self._shared.transport.send(peer, answer)

    def _in_background(
        self, peer: bytes, work: Callable[[], object], then: Callable[[Future], answers.Answer | None]
    ) -> None:
        def finish(future: Future) -> None:
            self._background_tasks -= 1
            self._answering(peer, lambda: then(future))

        if self._background_tasks >= self._settings.max_streams + _SPARE_BACKGROUND_TASKS:
            raise DaemonError("the daemon has too many questions in hand; is its disk answering?")
        self._background_tasks += 1
        self._loop.in_background(work, finish)

    def _handle(self, peer: bytes, request: requests.Request) -> answers.Answer | None:
        session = self.sessions.get(peer)
        match request:
            case requests.Fetch() if session:
                session.fetch(request)
            case requests.Fetches() if session:
                for each in request.each():
                    session.fetch(each)
            case requests.Cancel() if session:
                session.cancel(request.slot)
            case requests.Ping() if session or peer in self._opening:
                if session:
                    session.waited.add(request.waited)
                opening = self._chosen.get(peer, [])
                news = [each.outage for each in (session.prepared.chosen.datasets if session else opening)]
                return answers.Pong(next(filter(None, [*news, *(each.progress for each in opening)]), None))
            case requests.Fetch() | requests.Fetches() | requests.Cancel() | requests.Ping():
                return answers.NoStream()
            case requests.Status() if self.started or self._loop.clock > _QUIET_START_SECONDS:
                self._files.after_a_look(lambda: self._answering(peer, lambda: answers.Status(self.status())))
            case _ if not self.started:
                return answers.Wait()
            case requests.Describe(dataset=str(name)):
                return choose(self._catalog, name).describe()
            case requests.Describe(dataset=given):
                self._in_background(peer, lambda: choose(self._catalog, given).describe(), Future.result)
            case requests.Measure(dataset=given, spec=spec, history=history):
                self._in_background(
                    peer,
                    lambda: Planner(choose(self._catalog, given), Spec.from_wire(spec)).plan().steps(history),
                    lambda future: answers.Measured(future.result()),
                )
            case requests.Open():
                self._open(peer, request)
        return None

    def _open(self, peer: bytes, request: requests.Open) -> None:
        # A client that has redialled leaves behind a connection that may not look dead for a while.
        for streams in (self.sessions, self._opening):
            for other in [other for other, each in streams.items() if each.stream_id == request.stream_id]:
                self._close(other)
        if peer in self._opening or peer in self.sessions:
            raise UsageError("this connection has a stream already; make another for the next")
        self._opening[peer] = request
        self._shared.transport.watch_sender(peer)
        self._go_on_opening(peer, request, lambda: self._prepare(peer, request))

    def _go_on_opening(
        self,
        peer: bytes,
        request: requests.Open,
        step: Callable[[], answers.Answer | None],
        until: float | None = None,
    ) -> answers.Answer | None:
        """Closing a stream is not acknowledged, so a step that finds no room is tried again for a moment."""
        self._shared.transport.tick()  # so that streams which have just hung up no longer count
        if self._opening.get(peer) is not request:
            return None
        try:
            return step()
        except Exception as error:
            until = until or self._loop.clock + _ROOM_SECONDS
            if not isinstance(error, NoRoomError) or self._loop.clock >= until:
                self._close(peer)
                raise
        again = functools.partial(self._go_on_opening, peer, request, step, until)
        self._loop.later(_ROOM_SECONDS / 10, lambda: self._answering(peer, again))
        return None

    def _prepare(self, peer: bytes, request: requests.Open) -> None:
        if len(self.sessions) + len(self._chosen) >= (limit := self._settings.max_streams):
            raise NoRoomError(
                f"the daemon has its limit of {limit} streams; close some, or raise max_streams"
            )
        datasets = self._chosen[peer] = []

        def prepare() -> prepared_stream.PreparedStream:
            datasets.extend((chosen := choose(self._catalog, request.dataset)).datasets)
            return prepared_stream.prepare(chosen, request.spec, self._settings)

        def finish(prepared: Future[prepared_stream.PreparedStream]) -> answers.Answer | None:
            return self._go_on_opening(peer, request, lambda: self._admit(peer, request, prepared.result()))

        self._in_background(peer, prepare, finish)

    def _admit(
        self, peer: bytes, request: requests.Open, prepared: prepared_stream.PreparedStream
    ) -> answers.Opened:
        session = self.sessions[peer] = Session(peer, request.stream_id, prepared, self._shared)
        del self._opening[peer], self._chosen[peer]
        return answers.Opened(
            steps=session.prepared.plan.steps(),
            prefetch=session.first_prefetch,
            fingerprint=session.served.manifest.fingerprint,
            counts=session.prepared.counts,
            order=session.prepared.order,
            pixels=_PIXELS.format_map(self._shared.pool.versions),
            revision=REVISION,
            notes=session.prepared.notes,
            roles=session.prepared.roles,
        )

    def _close(self, peer: bytes) -> None:
        self._shared.transport.unwatch(peer)
        self._opening.pop(peer, None)
        self._chosen.pop(peer, None)
        if session := self.sessions.pop(peer, None):
            session.close()
            self._shared.descriptor_passing.discard(session.stream_id)

    def tick(self) -> None:
        self._shared.transport.tick()
        self._shared.descriptor_passing.tick({session.stream_id for session in self.sessions.values()})
        if not self.sessions:
            self._shared.scheduler.trim()
        for shared_decode in self._shared.shared_decodes.values():
            shared_decode.trim()
        self._forget_retired()
        self._files.tick()

    def _forget_retired(self) -> None:
        if self._catalog.retired and not self._opening:
            in_use = {each for session in self.sessions.values() for each in session.prepared.chosen.datasets}
            for served in set(self._catalog.retired) - in_use:
                self._catalog.retired.remove(served)
                self._shared.pool.forget(served.resource)
