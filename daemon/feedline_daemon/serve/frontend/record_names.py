"""Records' paths and keys for messages. They are read off the event loop, and not waited for long."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from ..event_loop import EventLoop
from ..preparation.chosen import Chosen, Served

_PATIENCE_SECONDS = 2.0


class RecordNames:
    def __init__(self, loop: EventLoop) -> None:
        self._loop = loop
        # The datasets whose disk does not answer, each with the lookups that are stuck on it.
        self._stuck: dict[Served, set[object]] = {}

    def look_up(self, chosen: Chosen, records: Sequence[int], then: Callable[[list[str]], None]) -> None:
        """Where the names cannot be had in time, `then` gets the numbers."""
        served, numbers = chosen.served, [f"record {chosen.dataset_of(record)[1]}" for record in records]
        if not records or served in self._stuck:
            then(numbers)
            return
        waiting, lookup = [then], object()

        def give_up() -> None:
            if waiting:
                self._stuck.setdefault(served, set()).add(lookup)
                waiting.pop()(numbers)

        def finish(names: Future[list[str]]) -> None:
            if waiting:
                waiting.pop()(numbers if names.exception() else names.result())
            elif self._stuck[served] == {lookup}:
                del self._stuck[served]
            else:
                self._stuck[served].remove(lookup)

        self._loop.in_background(lambda: list(map(served.store.name_record, records)), finish)
        self._loop.later(_PATIENCE_SECONDS, give_up)
