"""`feedline serve`, with workers that answer as if they had made `train`, and touch no record and no pixel.

Arguments: the seconds that a reader and a decoder claim for an image, the share of those that they sleep for,
and then those of `feedline serve`.
"""

import os
import sys
import time
import traceback
from dataclasses import dataclass
from functools import partial

from feedline_daemon.cli.serve import serve
from feedline_daemon.common.processes import AdoptedProcess, die_with_parent
from feedline_daemon.ipc import messages, slot_layout
from feedline_daemon.ipc.channel import Channel
from feedline_daemon.ipc.shared_memory import SharedMemory
from feedline_daemon.serve.scheduling import worker_pool, worker_process

_LAYOUT = [slot_layout.Array("image", "|u1", (3, 224, 224)), slot_layout.Array("label", "<i8", ())]
_VERSIONS = dict.fromkeys(("pixels", "OpenCV", "Pillow"), "simulated")
_SPAN_BYTES = 32  # what a reader says of each image that it has staged


@dataclass(frozen=True)
class _Pace:
    reading_seconds: float
    decoding_seconds: float
    share_slept: float


def _answer(
    task: messages.Read | messages.Decode, memory: dict[int, SharedMemory], pace: _Pace
) -> messages.Answer:
    samples = len(task.index)
    if isinstance(task, messages.Read):
        return messages.Staged(bytes(_SPAN_BYTES * samples), 0, samples * pace.reading_seconds)
    for slot, count in task.destination.batches:
        memory[slot].view(slot_layout.place(_LAYOUT, count)[1])  # the client expects a slot of that size
    fields = [array.name for array in _LAYOUT]
    return messages.Done(_LAYOUT, fields, seconds=samples * pace.decoding_seconds)


def _work(channel: Channel, pace: _Pace) -> None:
    memory: dict[int, SharedMemory] = {}
    channel.send(messages.Ready(_VERSIONS, os.getpid()))
    while True:
        for message in channel.receive():
            match message:
                case messages.Define(number, messages.MemoryDefinition()):
                    memory[number] = SharedMemory(channel.descriptors.popleft())
                case messages.Read() | messages.Decode():
                    answer = _answer(message, memory, pace)
                    time.sleep(pace.share_slept * answer.seconds)
                    channel.send(answer)


def _spawn(pace: _Pace, _role: str) -> tuple[AdoptedProcess, Channel]:
    """A fork, since dozens of new interpreters would take longer to start than the timing takes."""
    (channel, theirs), supervisor = worker_process.channel_pair(), os.getpid()
    with theirs:
        if pid := os.fork():
            return AdoptedProcess(pid), channel
        try:
            die_with_parent(supervisor)
            _work(Channel(theirs, messages.ToWorker), pace)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


if __name__ == "__main__":
    assert worker_pool.spawn is worker_process.spawn
    worker_pool.spawn = partial(_spawn, _Pace(*map(float, sys.argv[1:4])))
    serve(sys.argv[4:])
