"""How a stream reads ahead, which depends on its order and on where its records lie."""

from dataclasses import dataclass

from feedline import samplers
from feedline.protocol.spec import Spec
from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.plan.mixture import Mixture
from feedline_daemon.plan.sample_orders import ItemOrder
from feedline_daemon.store.in_place.eviction import LIMIT_VARIABLE
from feedline_daemon.store.remote.store import RemoteStore

from .chosen import Chosen

# So that an epoch transfers little more than its own records, also if it is the last.
NEXT_EPOCH_SHARE = 0.05
_LEAD_BYTES, _MOST_LEAD_RECORDS, _LEAST_LEAD_STEPS = 256 << 20, 16384, 2
# For what the cache keeps free, the blocks of columns, and ranks that are some steps apart.
_CACHE_MARGIN = 1.1


def remote_store(chosen: Chosen) -> RemoteStore | None:
    """Any of them, since all have one cache."""
    return next((each.store for each in chosen.datasets if isinstance(each.store, RemoteStore)), None)


def _has_chunk_order(order: ItemOrder | None, spec: Spec) -> bool:
    """Whether reading ahead chunk by chunk finds all of a node's records."""
    if order is None or order.lead or spec.replacement or isinstance(spec.sampler, samplers.Pairs):
        return False
    return not isinstance(order, Mixture) or not any(each and each.lead for each in order.orders)


@dataclass(frozen=True)
class RemoteReading:
    """`record_bytes` is what the stream reads of a mean record."""

    store: RemoteStore
    spec: Spec
    record_bytes: int

    def by_windows(self, order: ItemOrder | None, records_each: int, notes: list[str]) -> bool:
        """Windows that the cache cannot hold would be evicted before their use."""
        if order is None or not _has_chunk_order(order, self.spec):
            return False
        needed = int(_CACHE_MARGIN * order.items_held(self.spec.nodes) * records_each * self.record_bytes)
        if (room := self.store.room_in_cache(needed)) < needed:
            notes.append(
                f"the cache has room for {human_bytes(room)} of {self.store.location}, and reading a shuffle "
                f"window ahead takes {human_bytes(needed)}, so each record costs a request of its own. Raise "
                f"{LIMIT_VARIABLE}, put FEEDLINE_CACHE on a disk with more room, or lower shuffle_window"
            )
        return room >= needed

    def lead_steps(self, batch_records: int) -> int:
        sharing = 4 * self.spec.world_size // self.spec.nodes
        lead_bytes = self.store.room_in_cache(sharing * _LEAD_BYTES) // sharing
        return max(
            _LEAST_LEAD_STEPS, min(lead_bytes // self.record_bytes, _MOST_LEAD_RECORDS) // batch_records
        )
