"""What this process may use, and how its children are started and ended."""

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_CGROUPS = Path("/sys/fs/cgroup")

# One thread for each worker: the workers are the parallelism.
SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def die_with_parent(parent: int) -> None:
    """Also when stopped or hung. The parent must have started this process from a thread that lasts."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        sys.exit(0)


def adopt_orphans(*, on: bool) -> None:
    """While it is on, a descendant that loses its parent becomes this process's child."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(on), 0, 0, 0)


class AdoptedProcess:
    """As much of `subprocess.Popen` as is needed, for a child that this process did not start."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.001)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def _cgroup_values(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in these files, for this process's cgroup and each above it."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(path)
                for level in (group, *group.parents):
                    directory = _CGROUPS / controller / level.relative_to("/")
                    with contextlib.suppress(OSError):
                        yield " ".join((directory / name).read_text() for name in names).split()


def cpu_quota() -> float:
    """In cores; infinite where there is none."""
    limits = [*_cgroup_values("", "cpu.max"), *_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((int(quota) / int(period) for quota, period in limits if quota.isdigit()), default=math.inf)


def usable_cores(sharing: int = 1, *, own_affinity: bool = False) -> int:
    """The cores for one of `sharing` processes. A quota is always shared; an affinity may be its own."""
    allowed = len(os.sched_getaffinity(0)) // (1 if own_affinity else sharing)
    return max(1, math.ceil(min(allowed, cpu_quota() / sharing)))


def usable_memory() -> int:
    limits = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for (limit,) in limits if limit.isdigit())])
