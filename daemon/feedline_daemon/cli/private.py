"""The program behind `feedline.local`: orders come on standard input, and one report goes back."""

import contextlib
import fcntl
import json
import logging
import os
import shutil
import sys

from feedline_daemon.common.collector import lasting_objects

# The supervisor multiplies no matrices, and idle threads would spin while the workers start.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

with lasting_objects():
    import msgspec

    from feedline import FeedlineError
    from feedline.protocol import answers
    from feedline_daemon.common.processes import usable_cores, usable_memory
    from feedline_daemon.serve import config
    from feedline_daemon.serve.settings import PrivateSettings, Settings
    from feedline_daemon.serve.supervisor import Supervisor

    from .log_lines import start_logging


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
    given, sharing = orders["settings"], orders["sharing_ranks"]
    cores = usable_cores(sharing, own_affinity=orders["own_cores"])
    # A released client sends no "cores".
    given["decoders"] = given["decoders"] or min(cores, orders.get("cores") or cores)
    if given.get("memory") is None:
        given["memory"] = max(usable_memory() // 2 // sharing, 1 << 20)
    settings = config.from_table({key: value for key, value in given.items() if value is not None})
    folder = orders["directory"] if orders.get("takes_code") else None
    return PrivateSettings(
        **msgspec.structs.asdict(settings), owners_folder=folder, takes_holds=orders.get("takes_holds", False)
    )


def main() -> None:
    orders = json.load(sys.stdin)
    owner = _Owner(orders["owner"])
    start_logging(logging.ERROR)
    os.environ.pop("NOTIFY_SOCKET", None)  # that is the owner's line to systemd

    with contextlib.suppress(OSError):  # systemd's cleaning of /tmp spares a locked folder, however old
        fcntl.flock(os.open(orders["directory"], os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)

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
        if not owner.tell(json.dumps(answers.Failed.of(error).to_wire())):
            logging.error("%s", error)
        sys.exit(1)
    finally:
        shutil.rmtree(orders["directory"], ignore_errors=True)


if __name__ == "__main__":
    main()
