"""What readers and decoders have in common: the things they were told of, and the batch they write to."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import UsageError
from feedline._wire import Message

from . import layout
from .memory import PrivateMemory

# What the supervisor has defined for this worker, by number: datasets, streams and shared memory.
Known = dict[int, Any]


class RecordsError(UsageError):
    """A fault that the supervisor reports with the names of the records that show it."""

    def __init__(self, message: str, records: Sequence[tuple[int, str]]) -> None:
        super().__init__(message)
        self.records = [(int(index), remark) for index, remark in records]


def batch_rows(task: Message, known: Known, arrays: layout.Layout) -> dict[str, np.ndarray]:
    """The task's own rows of the batch's arrays."""
    layout.check_size(layout.place(arrays, task["samples"])[1], task["max_bytes"])
    rows = slice(task["first"], task["first"] + len(task["index"]))
    return layout.views(known[task["slot"]], arrays, task["samples"], rows)


def run_bundle(run: Callable[[Message, Known], Message], task: Message, known: Known) -> Message:
    """Make several batches as one, and then copy each into its own slot."""
    joined = PrivateMemory()
    answer = run(task, known | {task["slot"]: joined})
    if (arrays := answer["layout"]) is not None:
        made, start = layout.views(joined, arrays, task["samples"], slice(None)), 0
        for slot, samples in task["members"]:
            for name, array in layout.views(known[slot], arrays, samples, slice(None)).items():
                array[...] = made[name][start : start + samples]
            start += samples
    return answer
