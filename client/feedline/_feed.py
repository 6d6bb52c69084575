"""A connection to one daemon or several, from which streams are opened."""

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from . import _ranks
from ._checks import choice, flag, integer, number, text
from ._endpoints import endpoint_list
from ._errors import UsageError
from ._keys import KeyFile, client_keys
from ._op_wire import to_wire
from ._selection import sampler_to_wire, where_to_wire
from ._sockets import Route
from ._stream import Stream

MAX_BATCH_SIZE = 1 << 20
MAX_PREFETCH = 64
MAX_VIEWS = 256


@dataclass(frozen=True)
class DatasetInfo:
    """What a served dataset holds. `fields` maps each name to its type, such as "image" or "int"."""

    name: str
    records: int
    fields: dict[str, str]
    classes: list[str] | None = field(repr=False)
    vocabulary: list[str] | None = field(repr=False)
    fingerprint: str

    def __len__(self) -> int:
        return self.records

    def decode(self, labels: Any) -> Any:
        """The class names of labels, in the same shape: a name, or lists of them."""
        return _look_up(labels, self.classes, f"dataset {self.name!r} has no such class name")

    def sentence(self, tokens: Any) -> str:
        """The words of one caption, up to its end token."""
        words = _look_up(tokens, self.vocabulary, f"dataset {self.name!r} has no such word")
        return " ".join(
            word for word in itertools.takewhile("<end>".__ne__, words) if word not in ("<pad>", "<start>")
        )


def _look_up(numbers: Any, names: list[str] | None, problem: str) -> Any:
    numbers = numbers.tolist() if hasattr(numbers, "tolist") else numbers
    if isinstance(numbers, list | tuple):
        return [_look_up(each, names, problem) for each in numbers]
    if not names or not isinstance(numbers, int) or not 0 <= numbers < len(names):
        raise UsageError(f"{problem}: {numbers!r} is not one of its {len(names or ())}")
    return names[numbers]


class Feed:
    """Made by `connect` or `local`. Closing it closes its streams."""

    def __init__(self, route: Route, on_close: Callable[[], None] = lambda: None) -> None:
        self._route = route
        self._on_close = on_close
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._closed = False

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
        return self._open_route().ask("status")["status"]

    def dataset(self, name: str) -> DatasetInfo:
        answer = self._open_route().ask("describe", dataset=text("the dataset's name", name))
        return DatasetInfo(name, *(answer[key] for key in list(DatasetInfo.__dataclass_fields__)[1:]))

    def stream(
        self,
        name: str,
        *,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        transform: Sequence[Any] = (),
        sampler: Any = None,
        fields: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        last: str = "short",
        layout: str = "nchw",
        color: str = "rgb",
        exif: bool = True,
        on_error: str = "raise",
        max_errors: int = 100,
        partition: str = "rotate",
        rank: int | None = None,
        world_size: int | None = None,
        nodes: int | None = None,
        chunk_bytes: int | None = None,
        shuffle_window: int | None = None,
        prefetch: int | None = None,
        steps: int | None = None,
        views: int | None = None,
        replacement: bool = False,
    ) -> Stream:
        """Open this rank's stream of a dataset. docs/client.md explains each argument."""
        spec = {
            "batch_size": integer("batch_size", batch_size, 1, MAX_BATCH_SIZE),
            "shuffle": flag("shuffle", shuffle),
            "seed": integer("seed", seed, -(2**63), 2**64 - 1),
            "transform": to_wire(transform),
            "fields": None if fields is None else _names(fields),
            "last": choice("last", last, ("short", "pad", "drop")),
            "layout": choice("layout", layout, ("nchw", "nhwc")),
            "color": choice("color", color, ("rgb", "bgr", "gray")),
            "exif": flag("exif", exif),
            "partition": choice("partition", partition, ("rotate", "pinned")),
            "chunk_bytes": _optional("chunk_bytes", chunk_bytes, 2**40),
            "shuffle_window": _optional("shuffle_window", shuffle_window, 2**40),
            "prefetch": _optional("prefetch", prefetch, MAX_PREFETCH),
            "sampler": None if sampler is None else sampler_to_wire(sampler),
            "where": None if where is None else where_to_wire(where),
            "steps": _optional("steps", steps, 2**40),
            "views": _optional("views", views, MAX_VIEWS),
            "replacement": flag("replacement", replacement),
            **_ranks.resolve(rank, world_size, nodes)._asdict(),
        }
        stream = Stream(
            self._open_route(),
            text("the dataset's name", name),
            spec,
            on_error=choice("on_error", on_error, ("raise", "skip")),
            max_errors=integer("max_errors", max_errors),
        )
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


def _optional(name: str, value: int | None, high: int) -> int | None:
    return None if value is None else integer(name, value, 1, high)


def _names(fields: Any) -> list[str]:
    names = fields if isinstance(fields, list | tuple | dict) else [fields]
    return list(dict.fromkeys(text("each of fields", name) for name in names))
