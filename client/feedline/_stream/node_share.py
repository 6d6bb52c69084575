"""How many ranks share this node, and the cores that fall to this one. Linux only."""

import os

from . import proc_files
from .launchers import Launch, launches, variable
from .ranks import process_group

_JOB_VARIABLES = ("MASTER_PORT", "NODE_RANK", "WORLD_SIZE")


def _ranks_started_here() -> int | None:
    """Lightning announces no count. The first rank of a node starts the others, each with its LOCAL_RANK."""
    if (local_rank := variable("LOCAL_RANK")) is None:
        return None
    if (group := process_group()) and (node := variable("NODE_RANK")):
        return (group[0] - local_rank) // node
    first = os.getppid() if local_rank else os.getpid()
    others = [
        int(environment["LOCAL_RANK"])
        for child in proc_files.children(first)
        if (environment := proc_files.starting_environment(child)).get("LOCAL_RANK", "").isdecimal()
        and all(environment.get(name) == os.environ.get(name) for name in _JOB_VARIABLES)
    ]
    highest = max(others, default=0)
    return highest + 1 if highest >= max(local_rank, 1) else None


def _ranks_running_here() -> int | None:
    """For launchers that give no count. All ranks have started only once there is a process group."""
    if process_group() is None:
        return None
    own = proc_files.starting_environment(os.getpid())
    if "RANK" in own:  # as in a pod for each rank
        everyone = (
            proc_files.starting_environment(int(pid)) for pid in os.listdir("/proc") if pid.isdecimal()
        )
        job = (each for each in everyone if all(each.get(name) == own.get(name) for name in _JOB_VARIABLES))
        return len({each["RANK"] for each in job if "RANK" in each})
    spawned = [
        pid
        for pid in proc_files.children(os.getppid())
        if "--multiprocessing-fork" in proc_files.read(pid, "cmdline")
    ]
    return len(spawned) if os.getpid() in spawned else None


def _on_node(launch: Launch) -> int | None:
    return launch.ranks_on_node or (-(-launch.world_size // launch.nodes) if launch.nodes else None)


def _world_size(found: list[Launch]) -> int:
    if group := process_group():
        return group[1]
    announced = variable("WORLD_SIZE") if "LOCAL_RANK" in os.environ else None
    return announced or (found[0].world_size if found else 1)


def ranks_on_node() -> int:
    found = launches()
    world_size = _world_size(found)
    same_ranks = (_on_node(each) for each in found if each.world_size == world_size)
    # As under `srun` with one task on each node, which starts that node's ranks itself.
    outer = (
        count * world_size // each.world_size
        for each in found
        if (count := _on_node(each)) and each.world_size
    )
    count = (
        next(filter(None, same_ranks), None)
        or _ranks_started_here()
        or next(outer, None)
        or _ranks_running_here()
        or world_size
    )
    return max(1, min(count, world_size))


def _launcher_cores(rank_variables: list[str]) -> set[int]:
    """Those of the nearest ancestor that is not this rank's own wrapper, such as a script or `uv run`."""
    pid = os.getppid()
    while pid > 1:
        environment = proc_files.starting_environment(pid)
        if not any(environment.get(name) == os.environ[name] for name in rank_variables):
            break
        pid = proc_files.parent(pid) or 1
    try:
        return os.sched_getaffinity(pid)
    except OSError:
        return set()


def cores_of_rank(sharing: int) -> int:
    """An equal part of the job's cores on this node, and no more than the rank is bound to."""
    own, found = os.sched_getaffinity(0), launches()
    if sharing == 1:
        return len(own)
    names = [each.rank_variable for each in found if each.world_size == _world_size(found)]
    cores = len(own | _launcher_cores(names))
    if "SLURM_PROCID" in names:
        # Slurm's own process may run on cores that the step was not given.
        cores = (variable("SLURM_CPUS_PER_TASK") or 0) * sharing or min(
            cores, variable("SLURM_CPUS_ON_NODE") or cores
        )
    return max(1, min(len(own), cores // sharing))
