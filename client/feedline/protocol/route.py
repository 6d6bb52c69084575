"""How a feed reaches its daemons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from . import code
from .endpoints import resolve
from .keys import ClientKeys

POLL_SECONDS = 0.25


@dataclass
class Route:
    endpoints: Sequence[str]
    timeout: float
    keys: ClientKeys | None = None
    # Called while the daemon is silent; a private daemon's owner restarts it here.
    on_silence: Callable[[], None] = lambda: None
    # Gives a step's code to the daemon, and returns what stands for it on the wire.
    send_code: Callable[[str, code.Code], str] = code.refuse
    # For each endpoint, its hang-ups so far; None once a handshake with it has succeeded.
    hang_ups: dict[str, int | None] = field(default_factory=dict)

    @property
    def patience(self) -> float:
        """Seconds of silence after which a connection counts as stalled, and is made anew."""
        return min(5.0, max(self.timeout / 3, 3 * POLL_SECONDS))

    def addresses(self) -> list[str]:
        return list(dict.fromkeys(address for endpoint in self.endpoints for address in resolve(endpoint)))
