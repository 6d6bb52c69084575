"""What `feedline status` and `feed.status()` show."""

import contextlib
import functools
import os
import re
import weakref
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from feedline import __version__
from feedline._wire import Message

from ..plan.assignment import runs_of_node
from ..plan.shuffle import ChunkShuffle
from ..processes import usable_cores
from . import verdict
from .catalog import Served
from .crew import Worker
from .sessions import Facilities, Session

_RESIDENT = re.compile(r"Rss(Anon|File):\s*(\d+) kB")
# A worker that has died this often in a row before it was ready is not just unlucky.
_BOOT_DEATHS_UNWELL = 3
_MOST_CHUNKS = 1 << 20  # for a node; more would hold up the event loop


@functools.lru_cache(maxsize=256)
def _shards_of_node(
    served: weakref.ref[Served], order: ChunkShuffle, epoch: int, nodes: int, node: int
) -> list[str]:
    dataset = served()
    assert dataset is not None
    return dataset.manifest.shards_holding(*runs_of_node(order, epoch, nodes, node))


def _shards(session: Session, node: int) -> list[str] | None:
    """Those that its node reads in this epoch; None where a sampler, `where` or a history decides that."""
    order, (epoch, history, _) = session.recipe.assignment, session.position
    if order is None or history or order.length // order.chunk > _MOST_CHUNKS * session.spec.nodes:
        return None
    return _shards_of_node(weakref.ref(session.served), order, epoch, session.spec.nodes, node)


def _stream(session: Session) -> Message:
    return {
        "id": session.stream_id[:4].hex(),
        "dataset": session.served.name,
        "rank": session.spec.rank,
        "world_size": session.spec.world_size,
        "node": (node := session.spec.rank * session.spec.nodes // session.spec.world_size),
        "nodes": session.spec.nodes,
        "partition": session.spec.partition,
        "shards": _shards(session, node),
        "sharing": session.team.members,
        "batch_size": session.spec.batch_size,
        "epoch": session.position.epoch,
        "step": session.position.step,
        "samples": int(session.samples.total),
        "samples_per_second": round(session.samples.rate(), 1),
        "waiting": session.waited.share(),
        "waiting_seconds": round(session.waited.total, 3),
        "making": session.recipe.lane.busy.share(),
        "bad_records": session.bad_records,
        "transport": "shared memory" if session.memory_socket else "socket",
    }


def _worker(worker: Worker) -> Message:
    return {
        "role": worker.role,
        "pid": worker.process.pid,
        "ready": worker.ready,
        "load": worker.busy.share(),
        "restarts": worker.restarts,
    }


def _dataset(served: Served) -> Message:
    described = served.manifest
    return {
        "name": served.name,
        "path": served.settings.path,
        "layout": described.layout,
        "records": described.records,
        "fingerprint": described.fingerprint,
        "error": served.fault,
    }


def resident_memory(pids: Iterable[int]) -> Message:
    """Mapped files are page cache, which the kernel takes back when it needs to."""
    totals: Counter[str] = Counter()
    for pid in pids:
        with contextlib.suppress(OSError):
            for kind, size in _RESIDENT.findall(Path(f"/proc/{pid}/status").read_text()):
                totals[kind] += int(size) << 10
    return {"heap_bytes": totals["Anon"], "page_cache_bytes": totals["File"]}


def report(
    sessions: Iterable[Session], datasets: Iterable[Served], shared: Facilities, problems: list[str]
) -> Message:
    datasets = list(datasets)
    streams, workers = list(map(_stream, sessions)), list(map(_worker, shared.crew.workers))
    problems += [f"dataset {served.name!r}: {served.fault}" for served in datasets if served.fault]
    problems += [
        f"a {worker.role} keeps dying as it starts"
        for worker in shared.crew.workers
        if not worker.ready and worker.boot_deaths >= _BOOT_DEATHS_UNWELL
    ]
    bottleneck, line = verdict.judge(streams, workers, usable_cores())
    return {
        "pid": os.getpid(),
        "version": __version__,
        "endpoints": shared.transport.endpoints,
        "healthy": not problems,
        "problems": problems,
        "bottleneck": bottleneck,
        "verdict": line,
        "advice": [advice for served in datasets if (advice := served.advice())],
        "datasets": list(map(_dataset, datasets)),
        "streams": streams,
        "workers": workers,
        "memory": {
            **resident_memory([os.getpid(), *(worker["pid"] for worker in workers)]),
            "batch_bytes": shared.budget.in_use,
            "batch_limit_bytes": shared.budget.total,
        },
    }
