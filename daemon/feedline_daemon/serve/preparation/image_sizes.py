"""The size of each record's image, for aspect buckets. Slow the first time, so not for the event loop."""

import contextlib
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import IO

import msgspec
import numpy as np

from feedline import DatasetError, UsageError
from feedline.protocol.spec import Spec
from feedline_daemon.common.processes import SINGLE_THREADED, usable_cores
from feedline_daemon.imaging.orientation import TRANSPOSES
from feedline_daemon.store.in_place import size_index
from feedline_daemon.store.in_place.building import SILENCE_SECONDS
from feedline_daemon.transform.declared_roles import with_roles

from ..catalog import ServedDataset
from .chosen import Chosen

_MOST_PROCESSES = 8
_LEAST_RECORDS_FOR_EACH = 2000
_SECONDS_BETWEEN_LOOKS = 0.2


def measured_field(chosen: Chosen, spec: Spec) -> str:
    """The image that roles follow, unless the stream reads only others. Then it is the first of those."""
    schema = with_roles(chosen.served.manifest.schema, spec, chosen.served.name)
    if (image := schema.annotated_image) is None:
        raise UsageError(f"Buckets sorts records by their image, and {chosen.served.name!r} has none")
    read = [field for field in map(schema.find, spec.fields or ()) if field and field.is_plain_image]
    return (read[0] if read and image not in read else image).name


def image_sizes(chosen: Chosen, field: str, *, exif: bool) -> np.ndarray:
    """Each (height, width) as the first op gets it. A bad image has zeros."""
    rows = np.concatenate([_rows_of(served, field) for served in chosen.datasets])
    is_turned = TRANSPOSES[rows["orientation"]] & exif
    return np.where(is_turned[:, None], rows["size"][:, ::-1], rows["size"])


def _rows_of(served: ServedDataset, field: str) -> np.ndarray:
    def find() -> np.ndarray:
        served.progress = f"reading the sizes of the images of {served.name!r}, once"
        try:
            return size_index.sizes_once(served.store, field, functools.partial(_scan, served, field))
        finally:
            served.progress = None

    return served.selector.once(("sizes", field), find)


def _start(stack: contextlib.ExitStack, orders: tuple) -> tuple[subprocess.Popen, IO[bytes], IO[bytes]]:
    """With the files that get its rows and its errors."""
    given, rows, errors = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))  # noqa: SIM115
    given.write(msgspec.msgpack.encode((os.getpid(), *orders)))
    given.seek(0)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "feedline_daemon.workers.size_scan"],
        stdin=given,
        stdout=rows,
        stderr=errors,
        env=os.environ | SINGLE_THREADED,
        process_group=0,
    )
    stack.callback(process.kill)
    return process, rows, errors


def _scan(served: ServedDataset, field: str, note: Callable[[str], None]) -> tuple[np.ndarray, bool]:
    records, reference = served.manifest.records, served.store.reference()
    count = min(_MOST_PROCESSES, usable_cores(), 1 + records // _LEAST_RECORDS_FOR_EACH)
    runs = itertools.pairwise(records * number // count for number in range(count + 1))
    failure = f"cannot read the sizes of the images of {served.name!r}"
    with contextlib.ExitStack() as stack:
        scans = [_start(stack, (reference, field, *run)) for run in runs]
        done, advanced_at = 0, time.monotonic()
        while running := [process for process, _, _ in scans if process.poll() is None]:
            if any(process.returncode for process, _, _ in scans):
                break
            with contextlib.suppress(subprocess.TimeoutExpired):
                running[0].wait(_SECONDS_BETWEEN_LOOKS)
            written = sum(os.fstat(rows.fileno()).st_size for _, rows, _ in scans) // size_index.ROW.itemsize
            if written > done:
                done, advanced_at = written, time.monotonic()
                note(state := f"{done:,} of {records:,}")
                served.progress = f"reading the sizes of the images of {served.name!r}, once: {state}"
            elif time.monotonic() - advanced_at > SILENCE_SECONDS:
                raise DatasetError(f"{failure}: its disk does not answer")
        data = b"".join(_content(rows) for _, rows, _ in scans)
        if len(data) != records * size_index.ROW.itemsize:
            said = b"".join(_content(errors) for _, _, errors in scans).decode(errors="replace").strip()
            raise DatasetError(f"{failure}: {said.splitlines()[-1] if said else 'the process was killed'}")
    found = np.frombuffer(data, size_index.ROW)
    return found, bool(found["orientation"].all())


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
