"""The handle of a running pool."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

from feedline import Feed, UsageError
from feedline.protocol.checks import number
from feedline.protocol.keys import ClientKeys

from .actor_route import NAMESPACE, ActorRoute, joined_ray

_STOP_SECONDS = 3.0
# Ray ends an actor when its first handle is collected. They are kept here, so that a Pool is plain data.
owned_actors: dict[str, Any] = {}


class Pool:
    """Made by `start_pool`, and pickled to trainers. It holds their secret key, so do not save it."""

    def __init__(self, places: Mapping[str, str], keys: ClientKeys) -> None:
        self._places = dict(places)
        self._keys = keys

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if joined_ray():
            self.stop()

    def __repr__(self) -> str:
        return f"<Pool {', '.join(self._places.values())}>"

    @property
    def endpoints(self) -> list[str]:
        """Where each daemon listens, or last did."""
        route = ActorRoute(self._places, 1.0, self._keys)
        route.addresses()
        self._places = route.places
        return list(route.endpoints)

    def connect(self, *, timeout: float = 60.0) -> Feed:
        """A feed over the daemons. In a process that has joined the cluster, it follows those that move."""
        return Feed(ActorRoute(self._places, number("timeout", timeout, 0.001), self._keys))

    def stop(self) -> None:
        """End the daemons and their actors, from any process of the cluster. A second call does nothing."""
        if not (ray := joined_ray()):
            raise UsageError("stop() needs the pool's Ray cluster; call it between ray.init() and shutdown()")
        stop_actors(ray, self._places, _STOP_SECONDS)


def stop_actors(ray: Any, names: Iterable[str], seconds: float) -> None:
    """Those that do not stop their daemon in time are killed, and the daemon follows."""
    actors = []
    for name in names:
        with contextlib.suppress(ValueError):  # it is gone already
            actors.append(owned_actors.pop(name, None) or ray.get_actor(name, namespace=NAMESPACE))
    try:
        if actors:
            ray.wait([actor.stop.remote() for actor in actors], num_returns=len(actors), timeout=seconds)
    finally:
        for actor in actors:
            ray.kill(actor, no_restart=True)
