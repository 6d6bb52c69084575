"""Running a program to a deadline, and accounting for the processes under it."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import IO

import psutil

from . import BenchmarkError

_KILL_SECONDS = 10.0
_ERROR_LINES = 12


def run(command: list[str], deadline: float, environment: Mapping[str, str] | None = None) -> str:
    """The program's standard output. Raises BenchmarkError if it fails or outlasts `deadline` seconds."""
    # Files, because a stray descendant would hold a pipe open.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
        )
        try:
            process.wait(deadline)
        except subprocess.TimeoutExpired:
            raise overdue(deadline) from None
        finally:
            if process.poll() is None:
                kill_tree(process)
        if process.returncode:
            raise failure(process, errors)
        output.seek(0)
        return output.read()


def overdue(deadline: float) -> BenchmarkError:
    return BenchmarkError(f"no result in {deadline:g} s; raise --deadline to wait longer")


def feedline(arguments: list[object], deadline: float, environment: Mapping[str, str] | None = None) -> None:
    """Run feedline's command line."""
    run([sys.executable, "-m", "feedline_daemon.cli", *map(str, arguments)], deadline, environment)


def failure(process: subprocess.Popen[bytes], errors: IO[str]) -> BenchmarkError:
    """Why a program ended, from the file that took its standard error."""
    errors.seek(0)
    last_lines = errors.read().strip().splitlines()[-_ERROR_LINES:]
    return BenchmarkError(
        "\n".join(last_lines).removeprefix("Error: ") or f"exit status {process.returncode}"
    )


def _tree(root: psutil.Process) -> list[psutil.Process]:
    return [root, *root.children(recursive=True)]


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    for member in _tree(psutil.Process(process.pid)):
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait(_KILL_SECONDS)


def tree_cpu_seconds() -> float:
    """User and system time of this process and all its descendants, those that have ended too."""
    total = 0.0
    for member in _tree(psutil.Process()):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
