"""What `feedline status` and `feed.status()` show."""

import os

from feedline import __version__
from feedline._wire import Message

from .catalog import Catalog
from .service import Service
from .sessions import Facilities, Session


def _stream(session: Session) -> Message:
    return {
        "dataset": session.served.name,
        "rank": session.spec.rank,
        "world_size": session.spec.world_size,
        "batch_size": session.spec.batch_size,
        "epoch": session.position.epoch,
        "step": session.position.step,
        "samples": int(session.samples.total),
        "samples_per_second": round(session.samples.rate(), 1),
        "waiting_seconds": round(session.waited.total, 3),
        "bad_records": session.bad_records,
        "transport": "shared memory" if session.memory_socket else "socket",
    }


def report(service: Service, catalog: Catalog, shared: Facilities) -> Message:
    return {
        "pid": os.getpid(),
        "version": __version__,
        "endpoints": shared.transport.endpoints,
        "datasets": [
            {
                "name": name,
                "path": served.settings.path,
                "layout": served.manifest.layout,
                "records": served.manifest.records,
            }
            for name, served in catalog.datasets.items()
        ],
        "advice": [advice for served in catalog.datasets.values() if (advice := served.advice())],
        "streams": [_stream(session) for session in service.sessions.values()],
        "workers": [
            {"role": worker.role, "pid": worker.process.pid, "restarts": worker.restarts}
            for worker in shared.crew.workers
        ],
    }
