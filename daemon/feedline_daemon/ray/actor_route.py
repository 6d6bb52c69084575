"""A route that follows a pool's actors from node to node."""

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from feedline.protocol.keys import ClientKeys
from feedline.protocol.route import Route

NAMESPACE = "feedline"
_ANSWER_SECONDS = 0.25


def joined_ray() -> Any:
    """Ray, if this process is in a cluster. Any other call would start a cluster of its own."""
    ray = sys.modules.get("ray")
    return ray if ray and ray.is_initialized() else None


class ActorRoute(Route):
    """Outside the cluster, and in a fork, it keeps to the endpoints that it last knew."""

    def __init__(self, places: Mapping[str, str], timeout: float, keys: ClientKeys) -> None:
        super().__init__(list(places.values()), timeout, keys)
        self.places = dict(places)  # each actor's name, and its endpoint
        self._pid = os.getpid()
        self._actors: dict[str, Any] = {}
        self._questions: dict[str, Any] = {}

    def addresses(self) -> list[str]:
        if self._pid == os.getpid() and (ray := joined_ray()):
            # The daemons serve on while Ray itself is in trouble.
            with contextlib.suppress(ray.exceptions.RayError):
                self._ask_actors(ray)
                self._take_answers(ray)
            self.endpoints = list(self.places.values())
        return super().addresses()

    def _ask_actors(self, ray: Any) -> None:
        """One that waits for a node keeps its question, and holds up no later lookup."""
        asked = []
        for name in self.places.keys() - self._questions.keys():
            with contextlib.suppress(ValueError):  # the pool has been stopped
                if name not in self._actors:
                    self._actors[name] = ray.get_actor(name, namespace=NAMESPACE)
                self._questions[name] = self._actors[name].report.remote()
                asked.append(self._questions[name])
        if asked:
            ray.wait(asked, num_returns=len(asked), timeout=_ANSWER_SECONDS)

    def _take_answers(self, ray: Any) -> None:
        for name, question in list(self._questions.items()):
            if ray.wait([question], timeout=0)[0]:
                del self._questions[name]
                with contextlib.suppress(ray.exceptions.RayError):
                    if isinstance(report := ray.get(question, timeout=_ANSWER_SECONDS), str):
                        self.places[name] = report
