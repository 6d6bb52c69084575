"""The order in which a stream goes through its items, and how far it reads ahead."""

import itertools
from dataclasses import replace

import numpy as np

from feedline import UsageError
from feedline.protocol.encoding import Message
from feedline.protocol.spec import Spec
from feedline_daemon.plan.mixture import Mixture, member_seed
from feedline_daemon.plan.shuffle import ChunkShuffle, chunking

from .chosen import Chosen, shortened

_FINEST_FIRST = ("full", "fine", "coarse")
# As much as a default window holds.
_CACHED_BYTES = 2 << 30
_LEAD_BYTES, _MOST_LEAD, _LEAST_LEAD_STEPS = 128 << 20, 4096, 2


def _lead(step_items: int, item_bytes: int) -> int:
    """Whole steps, so that a rank reads ahead what it will need itself."""
    wanted = min(_LEAD_BYTES // item_bytes, _MOST_LEAD)
    return step_items * max(_LEAST_LEAD_STEPS, wanted // step_items)


def _shuffle(spec: Spec, length: int, item_bytes: int, default: str) -> ChunkShuffle:
    chunk, window = chunking(length, item_bytes, spec.chunk_bytes, spec.shuffle_window, default)
    is_large = window == length and length * item_bytes > _CACHED_BYTES
    # Neighbouring files need not be neighbours on a disk, and a large window would be gone before its use.
    reads_singly = default == "full" or (is_large and spec.shuffle)
    lead = _lead(spec.world_size // spec.nodes * spec.batch_size, item_bytes) if reads_singly else 0
    return ChunkShuffle(
        length, spec.shuffle, spec.seed, chunk, window, spec.partition == "pinned", lead, is_large
    )


def chunk_shuffle(chosen: Chosen, spec: Spec, length: int, records_each: int) -> ChunkShuffle:
    """Joined datasets get the finest shuffle that any of them would."""
    default = min((each.manifest.shuffle for each in chosen.datasets), key=_FINEST_FIRST.index)
    return _shuffle(spec, length, chosen.served.manifest.mean_record_bytes * records_each, default)


def mixture(chosen: Chosen, spec: Spec, edges: np.ndarray, records_each: int) -> Mixture:
    """Member n has the items from edges[n] up to edges[n + 1]."""
    shares, orders = chosen.choice.shares, list[ChunkShuffle | None]()
    for member, (first, end) in enumerate(itertools.pairwise(edges.tolist())):
        served = chosen.datasets[member]
        if not shares[member]:
            orders.append(None)
        elif first == end:
            raise UsageError(
                f"{served.name!r}, at position {member} of the mix, has no sample for this stream; "
                "give it the weight 0, or leave it out"
            )
        else:
            item_bytes = served.manifest.mean_record_bytes * records_each
            order = _shuffle(spec, end - first, item_bytes, served.manifest.shuffle)
            orders.append(replace(order, seed=member_seed(spec.seed, member)))
    item_bytes = chosen.served.manifest.mean_record_bytes * records_each
    lead = _lead(spec.world_size * spec.batch_size, item_bytes) if spec.nodes > 1 else 0
    return Mixture(tuple(orders), tuple(edges[:-1].tolist()), shares, spec.shuffle, spec.seed, lead=lead)


def for_state(order: ChunkShuffle | Mixture, spec: Spec) -> Message:
    """What a saved state must match."""
    if not spec.shuffle:
        return {}
    if isinstance(order, ChunkShuffle):
        return {"partition": spec.partition, "chunk_records": order.chunk, "window_records": order.window}
    return {
        "chunks_and_windows": shortened(str([(each.chunk, each.window) for each in order.orders if each]))
    }
