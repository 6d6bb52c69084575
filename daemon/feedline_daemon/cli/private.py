"""The program behind `feedline.local`: orders come on standard input, and one report goes back."""

import json
import logging
import os
import shutil
import sys

from feedline import FeedlineError, _wire

from ..processes import usable_cores
from ..serve import config
from ..serve.settings import Settings
from ..serve.supervisor import Supervisor
from .console import start_logging


class _Owner:
    """The process that called `local`. It listens until the daemon has started or failed to."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._pipe: int | None = os.dup(1)
        os.dup2(2, 1)  # what workers print must not land in the report

    def tell(self, line: str) -> bool:
        if self._pipe is None:
            return False
        try:
            os.write(self._pipe, f"{line}\n".encode())
        except BrokenPipeError:
            line = "gone"
        if line:
            os.close(self._pipe)
            self._pipe = None
        return True


def _settings(orders: dict) -> Settings:
    given = orders["settings"]
    given["decoders"] = given["decoders"] or usable_cores(
        orders["sharing_ranks"], own_affinity=orders["own_cores"]
    )
    return config.from_table({key: value for key, value in given.items() if value is not None})


def main() -> None:
    orders = json.load(sys.stdin)
    owner = _Owner(orders["owner"])
    start_logging(logging.ERROR)
    os.environ.pop("NOTIFY_SOCKET", None)  # that is the owner's line to systemd

    def watch_owner() -> None:
        owner.tell("")
        # Not a pipe's end of file, which any fork of the owner would hold off.
        if os.getppid() != owner.pid:
            supervisor.loop.stop()

    try:
        supervisor = Supervisor(lambda: _settings(orders))
        supervisor.on_tick = watch_owner
        supervisor.on_started = lambda: owner.tell(json.dumps({"type": "started"}))
        supervisor.run()
    except FeedlineError as error:
        if not owner.tell(json.dumps(_wire.error_message(error))):
            logging.error("%s", error)
        sys.exit(1)
    finally:
        shutil.rmtree(orders["directory"], ignore_errors=True)


if __name__ == "__main__":
    main()
