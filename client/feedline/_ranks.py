"""Which rank this process is, of how many, on how many nodes."""

import os
import sys
from typing import NamedTuple

from ._checks import integer
from ._errors import UsageError

MAX_WORLD_SIZE = 1 << 20
# Slurm numbers its batch, extern and interactive pseudo-steps from here.
_SLURM_PSEUDO_STEPS = 0xFFFFFFF0


class Ranks(NamedTuple):
    rank: int
    world_size: int
    nodes: int


def _variable(*names: str) -> int | None:
    """The first of these environment variables that is set."""
    for name in names:
        if text := os.environ.get(name):
            try:
                return int(text)
            except ValueError:
                raise UsageError(f"the environment variable {name} is {text!r}, not a number") from None
    return None


def _launched(rank: int | None, world_size: int | None, nodes: int | None, local: int | None) -> Ranks | None:
    if rank is None or world_size is None:
        return None
    if nodes is None:
        # Unequal nodes get a count that cannot divide, so that they are refused rather than misdealt.
        nodes = 1 if not local else world_size // local if world_size % local == 0 else 0
    return Ranks(rank, world_size, nodes)


def _torchrun() -> Ranks | None:
    return _launched(*map(_variable, ("RANK", "WORLD_SIZE", "GROUP_WORLD_SIZE", "LOCAL_WORLD_SIZE")))


def _srun() -> Ranks | None:
    step = _variable("SLURM_STEP_ID", "SLURM_STEPID")
    if step is None or not 0 <= step < _SLURM_PSEUDO_STEPS:
        return None
    tasks = _variable("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
    nodes = _variable("SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES")
    return _launched(_variable("SLURM_PROCID"), tasks, nodes, None)


def _open_mpi() -> Ranks | None:
    names = ("COMM_WORLD_RANK", "COMM_WORLD_SIZE", "MCA_orte_num_nodes", "COMM_WORLD_LOCAL_SIZE")
    return _launched(*(_variable(f"OMPI_{name}") for name in names))


def detect() -> Ranks:
    launchers = (found for source in (_torchrun, _srun, _open_mpi) if (found := source()))
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        place = (distributed.get_rank(), distributed.get_world_size())
        # A process group does not know its nodes. A launcher that describes the same group does.
        return next((found for found in launchers if found.world_size == place[1]), Ranks(0, 0, 1))._replace(
            rank=place[0], world_size=place[1]
        )
    return next(launchers, Ranks(0, 1, 1))


def resolve(rank: int | None, world_size: int | None, nodes: int | None) -> Ranks:
    if rank is None and world_size is None:
        rank, world_size, found_nodes = detect()
    elif world_size is None or (rank is None and world_size != 1):
        raise UsageError("pass both rank and world_size, or neither to take them from the launcher")
    else:
        found_nodes = 1
    world_size = integer("world_size", world_size, 1, MAX_WORLD_SIZE)
    nodes = found_nodes if nodes is None else integer("nodes", nodes, 1)
    if nodes < 1 or world_size % nodes:
        spread = f"{nodes} nodes" if nodes > 0 else "the launcher's nodes"
        raise UsageError(f"{world_size} ranks do not divide equally over {spread}; pass nodes=1")
    return Ranks(integer("rank", 0 if rank is None else rank, 0, world_size - 1), world_size, nodes)
