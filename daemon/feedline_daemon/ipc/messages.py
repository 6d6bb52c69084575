"""What the supervisor and a worker tell each other. Each task gets one answer, in the order of the tasks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .slot_layout import SlotLayout

# For each bad sample, the record to blame and the reason.
BadSamples = dict[int, tuple[int, str]]


class Message(msgspec.Struct, tag=True, array_like=True):
    pass


class MemoryDefinition(Message):
    """Its descriptor comes with the message."""


class DatasetDefinition(Message):
    reference: bytes


class StreamDefinition(Message):
    dataset: int
    program: bytes
    # The program's `fields` and `picks`, which are all that a reader needs of it.
    reads: bytes
    # The fields that the sampler adds.
    reserved: tuple[str, ...]
    ops: dict[str, str]
    python_path: list[bytes]
    # Where the owner of a private daemon puts its code.
    code_folder: bytes


Definition = MemoryDefinition | DatasetDefinition | StreamDefinition


class Define(Message):
    id: int
    definition: Definition


class Forget(Message):
    id: int


class Destination(NamedTuple):
    """The batches that a part goes to: one, or several that are coalesced."""

    # Each one's slot and number of samples.
    batches: list[tuple[int, int]]
    first_row: int
    max_bytes: int


class Read(Message):
    """Into staging or, without any, straight into the batch."""

    stream: int
    index: np.ndarray
    destination: Destination
    staging: int | None
    # Why its one record must not be read.
    fatal_fault: str | None
    ahead: np.ndarray | None


class Decode(Message):
    stream: int
    index: np.ndarray
    destination: Destination
    staging: int
    contents: bytes
    keys: np.ndarray
    layout: SlotLayout | None
    fields: list[str]
    # The record that the layout and the fields were taken from.
    exemplar: int
    # No other part is left that could give the batch a layout.
    last_chance: bool
    bucket: tuple[int, int] | None = None


class Copy(Message):
    source: int
    slot: int
    size: int


class Mix(Message):
    """Run the stage for whole batches, in place."""

    stream: int
    slot: int
    samples: int
    layout: SlotLayout
    # The rows after these are fillers, which go round them again.
    own_rows: int
    bad_rows: list[int]
    key: int


class Pad(Message):
    """Write the batch again after its `size` bytes, with its images and masks padded to one size."""

    stream: int
    slot: int
    samples: int
    layout: SlotLayout
    fields: list[str]
    segments: list[tuple[int, int, int]]
    bad_rows: list[int]
    size: int
    max_bytes: int


class Fork(Message):
    """The copy's channel comes with the message. A worker that cannot fork closes that."""


Task = Read | Decode | Mix | Pad | Copy
ToWorker = Define | Forget | Fork | Task


class Contents(NamedTuple):
    """What a reader has staged. The supervisor passes it on unread."""

    layout: SlotLayout
    # For each image field, the offsets and lengths of its cells and their seek indexes.
    images: dict[str, np.ndarray]
    # Where the segment with the other fields starts; it ends at `size`.
    segment_start: int
    size: int
    bad: BadSamples


class Ready(Message):
    versions: dict[str, str]
    pid: int


class Staged(Message):
    contents: bytes
    size: int
    seconds: float = 0.0


class Costs(msgspec.Struct, array_like=True):
    """Where a decoder's time went. `BatchHeader` explains each."""

    misses: dict[str, tuple[int, int]] = {}
    seconds: float = 0.0
    python_seconds: dict[str, float] = {}

    def add(self, other: "Costs") -> None:
        for cause, (count, record) in other.misses.items():
            self.misses[cause] = count + self.misses.get(cause, (0, 0))[0], record
        self.seconds += other.seconds
        for name, seconds in other.python_seconds.items():
            self.python_seconds[name] = seconds + self.python_seconds.get(name, 0.0)


class Done(Message):
    """Without a layout, every sample is bad and nothing was written."""

    layout: SlotLayout | None = None
    fields: list[str] = []
    exemplar: int = 0
    bad: BadSamples = {}
    # If it has text or ragged fields: for each of the destination's batches, its segment's offset and size.
    segments: list[tuple[int, int]] = []
    costs: Costs = msgspec.field(default_factory=Costs)
    seconds: float = 0.0


class Padded(Done):
    """The batch now begins at `start` in its slot."""

    start: int = 0


class Postponed(Message):
    """Every sample is bad, and its segment cannot be placed until another part has given the layout."""

    seconds: float = 0.0


class Deferred(Message):
    """The part is to be read later: its index is being built again or, with a ticket, it is on its way."""

    ticket: int | None = None
    seconds: float = 0.0


class TooLarge(Message):
    """Its samples take too much memory together."""

    seconds: float = 0.0


class TaskFailed(Message):
    kind: str
    message: str
    # The records that show the fault, each with a remark.
    records: list[tuple[int, str]]
    seconds: float = 0.0


Answer = Staged | Done | Padded | Postponed | Deferred | TooLarge | TaskFailed
ToSupervisor = Ready | Answer


def sendable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _from_array(array: np.ndarray) -> object:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(_: type, parts: Any) -> np.ndarray:
    dtype, shape, content = parts
    return np.frombuffer(content, dtype).reshape(shape).copy()


encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode


def decoder(kinds: Any) -> Callable[[bytes | bytearray], Any]:
    return msgspec.msgpack.Decoder(kinds, dec_hook=_to_array).decode
