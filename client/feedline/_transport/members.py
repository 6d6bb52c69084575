"""One daemon of a stream's pool: its link, whether it is alive, and how fast it has been."""

import os

from ..protocol import encoding
from ..protocol.route import POLL_SECONDS, Route
from .link import Link

# An estimate fades while a daemon has no work, so that one which was slow gets another chance.
_FADING_SECONDS = 2.0
_NEWEST_WEIGHT = 0.3


class Member:
    """Times are on the fetcher's clock, which runs only while the trainer waits."""

    def __init__(
        self, route: Route, endpoint: str, dataset: object, spec: encoding.Message, now: float
    ) -> None:
        self._route = route
        self._stream_id = os.urandom(16)
        self._opening = encoding.pack_request("open", stream_id=self._stream_id, dataset=dataset, spec=spec)
        self.link = Link(route, endpoint, self._stream_id, self._opening, share=True)
        self.heard = self._pinged = self.working_since = now
        self.seconds_each = 0.0
        self.fruitless_opens = 0

    def redial(self, now: float) -> None:
        old = self.link
        old.close()
        self.link = Link(self._route, old.endpoint, self._stream_id, self._opening, share=old.share)
        self.heard = self._pinged = now

    def is_awaited(self) -> bool:
        return self.link.opened is None or bool(self.link.backlog)

    def needs_ping(self, now: float) -> bool:
        if now - self._pinged < POLL_SECONDS * 0.9:
            return False
        self._pinged = now
        return True

    def note_order(self, now: float) -> None:
        if not self.link.backlog:
            self.seconds_each = self._estimate(now)
            self.heard = self.working_since = now

    def note_batch(self, now: float) -> None:
        self.seconds_each += _NEWEST_WEIGHT * (now - self.working_since - self.seconds_each)
        self.working_since, self.fruitless_opens = now, 0

    def _estimate(self, now: float) -> float:
        if self.link.backlog:
            return max(self.seconds_each, now - self.working_since)
        return self.seconds_each / (1 + (now - self.working_since) / _FADING_SECONDS)

    def seconds_to_deliver(self, now: float) -> float:
        """For one more batch. Among equals, the shortest queue wins."""
        return (self.link.backlog + 1) * (self._estimate(now) + 1e-6)
