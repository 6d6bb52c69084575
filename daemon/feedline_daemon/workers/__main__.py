"""A worker's loop. Arguments: its role, its channel's descriptor, and the supervisor's process id."""

import importlib
import socket
import sys
import time
import traceback
from types import ModuleType

from feedline import DaemonError, FeedlineError, __version__, _wire
from feedline._wire import Message

from ..processes import die_with_parent
from .channel import Channel
from .memory import SharedMemory
from .tasks import Known, RecordsError, run_bundle

# Parts are sized by their cost. Waiting for a core or a disk counts for little: smaller parts would only add
# work on a busy machine, and give the disk less to do at once.
_WAITING_WEIGHT = 0.25


class Worker:
    def __init__(self, role: ModuleType, channel: Channel) -> None:
        self._role = role
        self._channel = channel
        self._known: Known = {}
        # Built on first use, so that a fault in a definition becomes the answer to a task.
        self._definitions: dict[int, Message] = {}

    def serve(self) -> None:
        self._channel.send({"type": "ready", "versions": {"feedline": __version__, **self._role.versions()}})
        while True:
            for message in self._channel.receive():
                if message["type"] == "task":
                    self._answer(message)
                elif message["type"] == "copy":
                    self._copy(message)
                elif message["type"] == "memory":
                    self._known[message["id"]] = SharedMemory(self._channel.descriptors.popleft())
                elif message["type"] == "forget":
                    self._known.pop(message["id"], None)
                    self._definitions.pop(message["id"], None)
                else:
                    self._definitions[message["id"]] = message

    def _copy(self, task: Message) -> None:
        source, slot = (self._known[task[name]].view(task["bytes"]) for name in ("source", "slot"))
        slot[:] = source
        self._channel.send({"type": "done"})

    def _build_definitions(self, task: Message) -> None:
        for number in task["needs"]:
            if definition := self._definitions.get(number):
                build = self._role.Stream if definition["type"] == "stream" else self._role.define_dataset
                self._known[number] = build(definition, self._known)
                del self._definitions[number]

    def _answer(self, task: Message) -> None:
        began, cpu_began = time.monotonic(), time.process_time()
        try:
            self._build_definitions(task)
            run = self._known[task["stream"]].run
            if task["staging"] is not None and "staged" not in task:
                # The supervisor passes staged records on without looking into them.
                result = run(task, self._known)
                answer = {"type": "staged", "staged": _wire.pack(result), "size": result["size"]}
            elif "members" in task:
                answer = {"type": "done", **run_bundle(run, task, self._known)}
            else:
                answer = {"type": "done", **run(task, self._known)}
        except FeedlineError as error:
            answer = _wire.error_message(error)
            answer["records"] = error.records if isinstance(error, RecordsError) else []
        except Exception:
            answer = _wire.error_message(DaemonError(f"a worker failed:\n{traceback.format_exc()}"))
            answer["records"] = []
        answer["seconds"] = max(time.process_time() - cpu_began, _WAITING_WEIGHT * (time.monotonic() - began))
        self._channel.send(answer)
        if answer["type"] != "error":
            self._known[task["stream"]].afterwards(task)


def main() -> None:
    role, descriptor, supervisor = sys.argv[1:]
    die_with_parent(int(supervisor))
    channel = Channel(socket.socket(fileno=int(descriptor)))
    # Programs that a user's op starts must not keep the channel open after this worker's death.
    channel.socket.set_inheritable(False)
    try:
        Worker(importlib.import_module(f"{__package__}.{role}"), channel).serve()
    except EOFError:
        return


if __name__ == "__main__":
    main()
