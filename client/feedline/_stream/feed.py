"""A connection to one daemon or several, from which streams are opened."""

import logging
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

from .._transport.sockets import ask
from ..protocol import answers
from ..protocol.checks import choice, integer, number
from ..protocol.choice import Choice
from ..protocol.endpoints import endpoint_list
from ..protocol.errors import UsageError
from ..protocol.keys import KeyFile, client_keys
from ..protocol.route import Route
from ..protocol.spec import Spec
from . import ranks
from .dataset import DatasetInfo, Datasets, choice_of
from .loader_arguments import explains_unknown_arguments
from .rank_batches import RankBatches
from .stream import Stream

_log = logging.getLogger("feedline")


class Feed:
    """Made by `connect` or `local`. Closing it closes its streams."""

    def __init__(self, route: Route, on_close: Callable[[], None] = lambda: None) -> None:
        self._route = route
        self._on_close = on_close
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._closed = False
        self._noted: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Feed {', '.join(self._route.endpoints)}>"

    def close(self) -> None:
        self._closed = True
        for stream in list(self._streams):
            stream.close()
        self._on_close()

    def _open_route(self) -> Route:
        if self._closed:
            raise UsageError("this feed is closed; use it inside its `with` block, or connect again")
        return self._route

    def status(self) -> dict[str, Any]:
        """What `feedline status --json` prints."""
        return ask(self._open_route(), "status", answers.Status).status

    def dataset(self, name: Datasets) -> DatasetInfo:
        """It takes all that `stream` does. For several datasets, it has their joint classes."""
        chosen = choice_of(name)
        answer = ask(self._open_route(), "describe", answers.Described, dataset=chosen.to_wire())
        return DatasetInfo(
            chosen.label, **vars(answer), _choice=chosen if chosen.members or chosen.cuts else None
        )

    @explains_unknown_arguments
    def stream(
        self,
        name: Datasets,
        *,
        batch_size: int,
        shuffle: bool = Spec.shuffle,
        seed: int = Spec.seed,
        transform: Any = Spec.transform,
        sampler: Any = None,
        fields: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        last: str = Spec.last,
        layout: str = Spec.layout,
        color: str = Spec.color,
        exif: bool = Spec.exif,
        draft: bool = Spec.draft,
        roles: Mapping[str, str] | None = None,
        keypoint_pairs: Sequence[tuple[int, int]] | None = None,
        collate: str | None = None,
        on_error: str = "raise",
        max_errors: int = 100,
        partition: str = Spec.partition,
        rank: int | None = None,
        world_size: int | None = None,
        nodes: int | None = None,
        chunk_bytes: int | None = None,
        shuffle_window: int | None = None,
        prefetch: int | None = None,
        steps: int | None = None,
        views: int | Mapping[str, Sequence[Any]] | None = None,
        replacement: bool = Spec.replacement,
    ) -> Stream:
        """Open this rank's stream of a dataset. docs/client.md explains each argument.

        `name` may also be a part from `dataset`, a list of datasets to join, or a mapping of them to weights.
        """
        spec = Spec(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            transform=transform,
            sampler=sampler,
            fields=fields,
            where=where,
            last=last,
            layout=layout,
            color=color,
            exif=exif,
            draft=draft,
            roles=roles,
            keypoint_pairs=keypoint_pairs,
            collate=collate,
            partition=partition,
            chunk_bytes=chunk_bytes,
            shuffle_window=shuffle_window,
            prefetch=prefetch,
            steps=steps,
            views=views,
            replacement=replacement,
            **ranks.resolve(rank, world_size, nodes)._asdict(),
        )
        skip_bad = choice("on_error", on_error, ("raise", "skip")) == "skip"
        max_errors = integer("max_errors", max_errors)
        detect = partial(ranks.resolve, None, None, nodes) if rank is None and world_size is None else None
        return self._open(
            choice_of(name), self._fixed(spec), detect, skip_bad=skip_bad, max_errors=max_errors
        )

    def _fixed(self, spec: Spec) -> Spec:
        """With its code as that is now."""
        return Spec.from_wire(spec.to_wire(self._open_route().send_code))

    def _open(
        self,
        chosen: Choice,
        spec: Spec,
        detect: Callable[[], ranks.Ranks] | None = None,
        *,
        skip_bad: bool = False,
        max_errors: int = 0,
    ) -> Stream:
        batches = RankBatches(self._open_route(), chosen, spec)
        for note in batches.opened.notes:
            if note not in self._noted and spec.rank == 0:
                self._noted.add(note)
                _log.warning("%s", note)
        stream = Stream(batches, detect, skip_bad=skip_bad, max_errors=max_errors)
        self._streams.add(stream)
        return stream


def connect(
    endpoint: str | Sequence[str] | None = None,
    *,
    timeout: float = 60.0,
    key: KeyFile | None = None,
    server_key: KeyFile | None = None,
) -> Feed:
    """A feed over running daemons: by default $FEEDLINE_ENDPOINT, else the socket of `feedline serve`.

    The daemon need not be up yet. Each call that needs it waits, reconnects by itself, and raises
    DaemonError after `timeout` seconds with no sign of life. A daemon with keys needs `key`, this client's
    secret key file, and `server_key`, its own public key; by default $FEEDLINE_KEY and $FEEDLINE_SERVER_KEY.
    """
    return Feed(
        Route(endpoint_list(endpoint), number("timeout", timeout, 0.001), client_keys(key, server_key))
    )
