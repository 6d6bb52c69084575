"""What launchers say about this process through its environment."""

import os
import re
import sys
from typing import NamedTuple

from ..protocol.errors import UsageError
from . import proc_files

# Slurm numbers its batch, extern and interactive pseudo-steps from here.
_SLURM_PSEUDO_STEPS = 0xFFFFFFF0
_SLURM_RUN_OF_NODES = re.compile(r"(\d{1,9})(?:\(x(\d{1,9})\))?")


class Launch(NamedTuple):
    """One launcher's account. None stands for what it does not say."""

    rank_variable: str
    rank: int
    world_size: int
    # Every rank must arrive at the same `nodes`. 0 is for unequal nodes on which they cannot.
    nodes: int | None
    ranks_on_node: int | None


def variable(*names: str) -> int | None:
    """The first of these environment variables that is set."""
    for name in names:
        if text := os.environ.get(name):
            try:
                return int(text)
            except ValueError:
                raise UsageError(f"the environment variable {name} is {text!r}, not a number") from None
    return None


def _launch(
    rank_variable: str, world_size: int | None, nodes: int | None, local: int | None
) -> Launch | None:
    rank = variable(rank_variable)
    if rank is None or world_size is None:
        return None
    if nodes is None and local:
        nodes = 0 if world_size % local else world_size // local
    return Launch(rank_variable, rank, world_size, nodes, local)


def _torchrun() -> Launch | None:
    """Also DeepSpeed, Ray Train, and scripts that export the same variables."""
    world_size, nodes = variable("WORLD_SIZE"), variable("GROUP_WORLD_SIZE")
    if nodes is None and (deepspeed_nodes := variable("CROSS_SIZE")) and world_size:
        nodes = 1 if world_size % deepspeed_nodes else deepspeed_nodes
    found = _launch("RANK", world_size, nodes, variable("LOCAL_WORLD_SIZE", "LOCAL_SIZE"))
    if found and nodes is None and found.ranks_on_node:
        # On nodes of 4, 2 and 2 ranks, each would count the nodes its own way.
        node = variable("GROUP_RANK", "NODE_RANK")
        if node is not None and node != found.rank // found.ranks_on_node:
            return found._replace(nodes=0)
    return found


def rank_is_exported() -> bool:
    """Whether a script set RANK. torchrun and DeepSpeed may number ranks unlike the launcher around them."""
    return variable("GROUP_WORLD_SIZE", "GROUP_RANK", "CROSS_SIZE") is None


def _open_mpi() -> Launch | None:
    return _launch(
        "OMPI_COMM_WORLD_RANK",
        variable("OMPI_COMM_WORLD_SIZE"),
        variable("OMPI_MCA_orte_num_nodes", "OMPI_MCA_num_nodes"),
        variable("OMPI_COMM_WORLD_LOCAL_SIZE"),
    )


def _hydra() -> Launch | None:
    """The mpiexec of MPICH and Intel MPI. It gives no node count. srun may set PMI_RANK too."""
    local = variable("MPI_LOCALNRANKS")
    return _launch("PMI_RANK", variable("PMI_SIZE"), 1, local) if local else None


def _horovod() -> Launch | None:
    """horovodrun over gloo. Its count of nodes differs between the ranks of unequal ones."""
    return _launch("HOROVOD_RANK", variable("HOROVOD_SIZE"), 1, variable("HOROVOD_LOCAL_SIZE"))


def _is_alone_in_terminal() -> bool:
    """`srun --pty bash` gives task 0 a shell, and what is typed there runs once.

    SLURM_PTY_PORT alone does not tell: a further srun from that shell hands it to all of its tasks.
    """
    if "SLURM_PTY_PORT" not in os.environ or variable("SLURM_PROCID"):
        return False
    if hasattr(sys, "ps1") or (task := variable("SLURM_TASK_PID")) is None:
        return True
    try:
        # An interactive shell gives each command a process group of its own.
        return os.getpgid(task) != os.getpgrp() and os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    except OSError:
        return True


def _is_batch_script() -> bool:
    """A job that was submitted from within a step inherits all of that step's variables."""
    task = variable("SLURM_TASK_PID")
    return task is not None and ".batch]" in proc_files.read(proc_files.parent(task), "cmdline")


def _slurm_placement() -> list[tuple[int, int]]:
    """Runs of (tasks on each node, nodes), from text such as "2(x3),1"."""
    runs = _SLURM_RUN_OF_NODES.findall(os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    return [(int(tasks), int(nodes or 1)) for tasks, nodes in runs]


def _srun() -> Launch | None:
    step = variable("SLURM_STEP_ID", "SLURM_STEPID")
    if step is None or not 0 <= step < _SLURM_PSEUDO_STEPS or _is_alone_in_terminal() or _is_batch_script():
        return None
    nodes = variable("SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES")
    placement, node, local = _slurm_placement(), variable("SLURM_NODEID") or 0, None
    if len({tasks for tasks, _ in placement}) > 1:
        nodes = 1
    for tasks, count in placement:
        if 0 <= node < count:
            local = tasks
        node -= count
    return _launch("SLURM_PROCID", variable("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"), nodes, local)


def launches() -> list[Launch]:
    """The innermost first. mpirun starts its own daemons with srun, whose variables its ranks inherit."""
    return [found for found in (_torchrun(), _open_mpi() or _hydra() or _horovod() or _srun()) if found]
