"""What `feedline status` and `feed.status()` show."""

import contextlib
import functools
import os
import re
import weakref
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from feedline import __version__
from feedline.protocol.encoding import Message
from feedline_daemon.common.processes import usable_cores
from feedline_daemon.plan.assignment import runs_of_node
from feedline_daemon.plan.shuffle import ChunkShuffle

from ..catalog import ServedDataset
from ..frontend.sessions import Facilities, Session
from ..scheduling.worker_process import WorkerProcess
from . import bottleneck

_RESIDENT = re.compile(r"Rss(Anon|File):\s*(\d+) kB")
# A worker that has died this often in a row before it was ready is not just unlucky.
_BOOT_DEATHS_UNWELL = 3
_MOST_CHUNKS = 1 << 20  # for a node; more would hold up the event loop


@functools.lru_cache(maxsize=256)
def _shards_of_node(
    served: weakref.ref[ServedDataset], order: ChunkShuffle, epoch: int, nodes: int, node: int
) -> list[str]:
    dataset = served()
    assert dataset is not None
    return dataset.manifest.shards_holding(*runs_of_node(order, epoch, nodes, node))


def _shards(session: Session, node: int) -> list[str] | None:
    """Those that its node reads in this epoch; None where a sampler, `where` or a history decides that."""
    order, (epoch, history, _) = session.prepared.assignment, session.position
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
        "sharing": session.shared_decode.members,
        "batch_size": session.spec.batch_size,
        "prefetch": session.prefetch,
        "epoch": session.position.epoch,
        "step": session.position.step,
        "samples": int(session.samples.total),
        "samples_per_second": round(session.samples.rate(), 1),
        "waiting": session.waited.share(),
        "waiting_seconds": round(session.waited.total, 3),
        "making": session.prepared.queue.busy.share(),
        "bad_records": session.bad_records,
        "transport": "shared memory" if session.memory.socket else "socket",
    }


def _worker(worker: WorkerProcess) -> Message:
    return {
        "role": worker.role,
        "pid": worker.process.pid,
        "ready": worker.ready and not worker.dead,
        "stands_in": worker.stands_in,
        "load": worker.busy.share(),
        "restarts": worker.restarts,
    }


def _dataset(served: ServedDataset) -> Message:
    described = served.manifest
    return {
        "name": served.name,
        "path": served.settings.path,
        "layout": described.layout,
        "records": described.records,
        "fingerprint": described.fingerprint,
        "error": served.fault,
    }


def _object_store(datasets: Iterable[ServedDataset], shared: Facilities) -> Message | None:
    """A daemon's environment does not change, so it has one downloader at most."""
    if not (downloader := next((served.downloader for served in datasets if served.downloader), None)):
        return None
    counts = msgspec.structs.asdict(downloader.counts)
    numbers = {name: value for name, value in counts.items() if isinstance(value, int)}
    return numbers | {"pid": downloader.pid, "waiting": shared.scheduler.deferred.downloading.share()}


def resident_memory(pids: Iterable[int]) -> Message:
    """Mapped files are page cache, which the kernel takes back when it needs to."""
    totals: Counter[str] = Counter()
    for pid in pids:
        with contextlib.suppress(OSError):
            for kind, size in _RESIDENT.findall(Path(f"/proc/{pid}/status").read_text()):
                totals[kind] += int(size) << 10
    return {"heap_bytes": totals["Anon"], "page_cache_bytes": totals["File"]}


def report(
    sessions: Iterable[Session], datasets: Iterable[ServedDataset], shared: Facilities, problems: list[str]
) -> Message:
    sessions, datasets = list(sessions), list(datasets)
    in_use = {*datasets, *(served for session in sessions for served in session.prepared.chosen.datasets)}
    object_store = _object_store(in_use, shared)
    streams, workers = list(map(_stream, sessions)), list(map(_worker, shared.pool.workers))
    problems += [f"dataset {served.name!r}: {served.fault}" for served in datasets if served.fault]
    problems += [
        f"a {worker.role} keeps dying as it starts"
        for worker in shared.pool.workers
        if not worker.ready and worker.boot_deaths >= _BOOT_DEATHS_UNWELL
    ]
    problems += [
        f"a {worker.role} cannot be replaced just now" for worker in shared.pool.workers if worker.dead
    ]
    outages = sorted({outage for served in in_use if (outage := served.outage)})
    cause, line = bottleneck.find(streams, workers, usable_cores(), object_store, outages)
    pids = [os.getpid(), *(each["pid"] for each in filter(None, [*workers, object_store]))]
    return {
        "pid": os.getpid(),
        "version": __version__,
        "endpoints": shared.transport.endpoints,
        "healthy": not problems,
        "problems": problems,
        "bottleneck": cause,
        "verdict": line,
        "advice": [advice for served in datasets if (advice := served.advice())],
        "datasets": list(map(_dataset, datasets)),
        "streams": streams,
        "workers": workers,
        "object_store": object_store,
        "memory": {
            **resident_memory(pids),
            "batch_bytes": shared.budget.in_use,
            "batch_limit_bytes": shared.budget.total,
        },
    }
