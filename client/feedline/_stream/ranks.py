"""Which rank this process is, of how many, on how many nodes."""

import sys
from typing import NamedTuple

from ..protocol.checks import integer
from ..protocol.errors import UsageError
from ..protocol.limits import MAX_WORLD_SIZE
from .launchers import Launch, launches, rank_is_exported, variable


class Ranks(NamedTuple):
    rank: int
    world_size: int
    nodes: int

    def __str__(self) -> str:
        return f"rank {self.rank} of {self.world_size}" + (
            f" on {self.nodes} nodes" if self.nodes > 1 else ""
        )


def process_group() -> tuple[int, int] | None:
    """The rank and world size of an initialised torch.distributed."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _launched_place(found: list[Launch]) -> tuple[int, int]:
    if not found:
        return 0, 1
    inner, outer = found[0], found[-1]
    if rank_is_exported() and inner.world_size == outer.world_size and inner.rank == 0 != outer.rank:
        raise UsageError(
            f"RANK is 0, but {outer.rank_variable} is {outer.rank}, as when RANK is exported once for all "
            "ranks; export it in each rank, or not at all"
        )
    return inner.rank, inner.world_size


def detect() -> Ranks:
    found = launches()
    rank, world_size = process_group() or _launched_place(found)
    # A process group or a bare RANK does not know its nodes. A launcher of as many ranks does.
    counts = (each.nodes for each in found if each.world_size == world_size and each.nodes is not None)
    return Ranks(rank, world_size, next(counts, 1))


def resolve(rank: int | None, world_size: int | None, nodes: int | None) -> Ranks:
    if rank is None and world_size is None:
        rank, world_size, found_nodes = detect()
    elif world_size is None or (rank is None and world_size != 1):
        raise UsageError("pass both rank and world_size, or neither to take them from the launcher")
    else:
        found_nodes = 1
    world_size = integer("world_size", world_size, 1, MAX_WORLD_SIZE)
    nodes = found_nodes if nodes is None else integer("nodes", nodes, 1)
    if nodes > world_size == 1:
        raise UsageError(
            f"there is one rank, and {nodes} nodes; open the stream once the process group exists, "
            "or pass nodes=1"
        )
    if nodes < 1 or world_size % nodes:
        spread = f"{nodes} nodes" if nodes > 0 else "the launcher's nodes"
        raise UsageError(f"{world_size} ranks do not divide equally over {spread}; pass nodes=1")
    return Ranks(integer("rank", 0 if rank is None else rank, 0, world_size - 1), world_size, nodes)


def origin(ranks: Ranks) -> str | None:
    """A line for detected ranks that rest on the environment alone, which may be left over from elsewhere."""
    if ranks.world_size > 1 and process_group() is None:
        return (
            f"{ranks}, going by ${launches()[0].rank_variable}; pass world_size=1 if this process runs alone"
        )
    return None


def doubt_of_given(ranks: Ranks) -> str | None:
    """Ranks that the caller passed may be a local rank, or have been read before the group began."""
    if (group := process_group()) and group[1] == ranks.world_size and group[0] != ranks.rank:
        return f"this process is rank {group[0]} of its group; leave out rank and world_size to follow that"
    return None


def doubt_of_detected(ranks: Ranks) -> str | None:
    """Why other processes may get the very batches that this one gets."""
    data = sys.modules.get("torch.utils.data")
    if data and (worker := data.get_worker_info()) and worker.num_workers > 1:
        return (
            f"each of the DataLoader's {worker.num_workers} workers gets the same batches; use num_workers=0"
        )
    if ranks.world_size == 1 and process_group() is None and (announced := variable("WORLD_SIZE") or 1) > 1:
        return (
            f"$WORLD_SIZE is {announced}, but there is no $RANK and no process group, so this process gets "
            "every record; pass rank and world_size"
        )
    found = [] if process_group() else launches()
    if found and rank_is_exported() and found[-1].world_size > ranks.world_size:
        return (
            f"$WORLD_SIZE is {ranks.world_size}, but ${found[-1].rank_variable} counts "
            f"{found[-1].world_size} ranks, so batches repeat; unset $WORLD_SIZE, or pass rank and world_size"
        )
    return None
