"""A worker's loop. Arguments: its role, its channel's descriptor, and the supervisor's process id."""

import importlib
import io
import os
import socket
import sys
import time
import traceback

from feedline_daemon.common.collector import lasting_objects

with lasting_objects():
    from feedline import DaemonError, FeedlineError, __version__
    from feedline.protocol import answers
    from feedline_daemon.common.processes import die_with_parent
    from feedline_daemon.common.shortages import shortage
    from feedline_daemon.ipc import messages
    from feedline_daemon.ipc.channel import Channel
    from feedline_daemon.transform.samples import PartTooLargeError, RecordsError

    from . import forking
    from .resources import Resources

# Parts are sized by their cost. Waiting for a core or a disk counts for little: smaller parts would only add
# work on a busy machine, and give the disk less to do at once.
_WAITING_WEIGHT = 0.25


class TaskRunner:
    def __init__(self, role: str, channel: Channel, supervisor: int) -> None:
        with lasting_objects():
            self._role = getattr(importlib.import_module(f"{__package__}.{role}"), role.title())
        self._channel, self._supervisor = channel, supervisor
        self._resources = Resources()

    def serve(self) -> None:
        self._channel.send(messages.Ready({"feedline": __version__, **self._role.versions()}, os.getpid()))
        while True:
            for message in self._channel.receive():
                self._handle(message)

    def _handle(self, message: messages.ToWorker) -> None:
        match message:
            case messages.Read() | messages.Decode() | messages.Mix() | messages.Pad() | messages.Copy():
                self._answer(message)
            case messages.Define(number, messages.MemoryDefinition()):
                self._resources.add_memory(number, self._channel.descriptors.popleft())
            case messages.Define(number, definition):
                self._resources.definitions[number] = definition
            case messages.Forget(number):
                self._resources.forget(number)
            case messages.Fork() if channel := forking.fork(self._channel, self._supervisor):
                self._channel = channel
                self.serve()

    def _run(self, task: messages.Task) -> messages.Answer:
        resources = self._resources
        if isinstance(task, messages.Copy):
            resources.memory(task.slot).view(task.size)[:] = resources.memory(task.source).view(task.size)
            return messages.Done()
        return resources.built(task.stream, lambda stream: self._role(stream, resources)).run(task)

    def _answer(self, task: messages.Task) -> None:
        began, cpu_began = time.monotonic(), time.process_time()
        try:
            answer = self._run(task)
        except PartTooLargeError:
            answer = messages.TooLarge()
        except Exception as error:
            answer = _failed(error)
        answer.seconds = max(time.process_time() - cpu_began, _WAITING_WEIGHT * (time.monotonic() - began))
        self._channel.send(answer)


def _failed(error: Exception) -> messages.TaskFailed:
    if not isinstance(error, FeedlineError):
        lacking = shortage(error)
        error = DaemonError(
            f"a worker is {lacking}" if lacking else f"a worker failed:\n{traceback.format_exc()}"
        )
    records = error.records if isinstance(error, RecordsError) else []
    return messages.TaskFailed(answers.Failed.of(error).kind, messages.sendable(str(error)), records)


def main() -> None:
    role, descriptor, supervisor = sys.argv[1:]
    die_with_parent(int(supervisor))
    channel = Channel(socket.socket(fileno=int(descriptor)), messages.ToWorker)
    # Programs that a user's op starts must not keep the channel open after this worker's death.
    channel.socket.set_inheritable(False)
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a worker is ended by a kill, which would lose what ops print
        sys.stdout.reconfigure(line_buffering=True)
    try:
        TaskRunner(role, channel, int(supervisor)).serve()
    except EOFError:
        return


if __name__ == "__main__":
    main()
