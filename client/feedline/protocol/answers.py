"""What a daemon sends. docs/protocol.md explains each key."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from . import encoding
from .errors import BadRecordError, DaemonError, DatasetError, FeedlineError, StateError, UsageError

_ERRORS: dict[str, type[FeedlineError]] = {
    "usage": UsageError,
    "bad_record": BadRecordError,
    "dataset": DatasetError,
    "state": StateError,
    "daemon": DaemonError,
}

_OLDER_DAEMONS_REFUSAL = "got `object` - at `$.dataset`"
_OLDER_DAEMONS_UNKNOWN_OPTION = re.compile(r"malformed request: .* unknown field `(\w+)` - at `\$\.spec`")

_TYPES: dict[str, type["Answer"]] = {}


@dataclass
class Answer:
    tag: ClassVar[str]

    def __init_subclass__(cls, *, tag: str) -> None:
        cls.tag, _TYPES[tag] = tag, cls

    def to_wire(self) -> encoding.Message:
        return {"type": self.tag, **vars(self)}


def from_wire(message: encoding.Message) -> Answer:
    """Keys that a later release has added are left out."""
    kind = _TYPES[message["type"]]
    return kind(**{name: message[name] for name in kind.__dataclass_fields__ if name in message})


@dataclass
class Wait(Answer, tag="wait"):
    """The daemon is still starting."""


@dataclass
class Pong(Answer, tag="pong"):
    """A sign of life."""

    # What a stream that is being opened waits for.
    progress: str | None = None


@dataclass
class NoStream(Answer, tag="no_stream"):
    """The daemon does not know this connection's stream."""


@dataclass
class Status(Answer, tag="status"):
    status: dict[str, Any]


@dataclass
class Described(Answer, tag="dataset"):
    records: int
    fields: dict[str, str]
    classes: list[str] | None
    vocabulary: list[str] | None
    fingerprint: str
    # Of the fields that have one.
    roles: dict[str, str] = field(default_factory=dict)


@dataclass
class Measured(Answer, tag="measured"):
    steps: int


@dataclass
class Opened(Answer, tag="opened"):
    steps: int
    prefetch: int
    fingerprint: str
    counts: dict[str, int]
    order: dict[str, Any]
    pixels: str
    revision: int = 0
    # What the user should hear once.
    notes: list[str] = field(default_factory=list)
    # Of the stream's fields that have one. If any has, the images that they describe are here as "image".
    roles: dict[str, str] = field(default_factory=dict)


@dataclass
class Failed(Answer, tag="error"):
    kind: str
    message: str
    # Where it answers a fetch.
    slot: int | None = None

    @classmethod
    def of(cls, error: FeedlineError, slot: int | None = None) -> Self:
        kind = next((name for name, each in _ERRORS.items() if isinstance(error, each)), "daemon")
        return cls(kind, str(error), slot)

    def error(self) -> FeedlineError:
        if self.message.startswith("malformed request") and self.message.endswith(_OLDER_DAEMONS_REFUSAL):
            return UsageError("this daemon cannot split, subset, join or mix datasets; upgrade it")
        if unknown := _OLDER_DAEMONS_UNKNOWN_OPTION.fullmatch(self.message):
            return UsageError(f"this daemon does not know the option {unknown[1]!r}; upgrade it")
        return _ERRORS.get(self.kind, DaemonError)(self.message)

    def to_wire(self) -> encoding.Message:
        return {name: value for name, value in super().to_wire().items() if value is not None}


@dataclass
class Cancelled(Answer, tag="cancelled"):
    """Also for a fetch whose slot the stream no longer has, with the prefetch that it has now."""

    slot: int
    prefetch: int | None = None


@dataclass
class Piece(Answer, tag="piece"):
    """Its second frame has the next bytes of the slot's payload."""

    slot: int


@dataclass
class Several(Answer, tag="several"):
    """Answers to fetches, each as it would be sent alone."""

    answers: list[encoding.Message]


@dataclass
class BatchHeader(Answer, tag="batch"):
    slot: int
    bytes: int
    shared: bool
    new_memory: bool
    fields: list[str]
    # Each array's name, dtype, shape and offset.
    arrays: list[tuple[str, str, list[int], int]]
    values: dict[str, Any]
    batch_values: dict[str, Any]
    index: np.ndarray
    valid: np.ndarray
    bad: list[dict[str, Any]]
    # Each segment's first row, offset and size.
    segments: list[tuple[int, int, int]] = field(default_factory=list)
    # Where the batch begins in a shared slot. All offsets count from there.
    start: int = 0
    prefetch: int | None = None
    # For each cause of missing the fast path: how many images did, and one's record (in a join, in words).
    misses: dict[str, tuple[int, int | str]] = field(default_factory=dict)
    # What decoders took, and how much of that each Python step did.
    seconds: float = 0.0
    python_seconds: dict[str, float] = field(default_factory=dict)
