"""What is read ahead of an object store, against the records that the later steps really have."""

import numpy as np
import pytest

from feedline.protocol.address import Address, Shape
from feedline_daemon.plan.population import Population
from feedline_daemon.plan.rank_plan import DealtPlan
from feedline_daemon.plan.read_ahead import WithLeadIn, WithStepsAhead
from feedline_daemon.plan.sample_orders import Items
from feedline_daemon.plan.shuffle import ChunkShuffle


@pytest.mark.parametrize("by_windows", [True, False])
@pytest.mark.parametrize("seed", range(30))
def test_from_any_step_on_a_node_reads_ahead_its_own_records_before_their_use(seed, by_windows):
    draw = np.random.default_rng(seed).integers
    length, chunk, nodes, ranks = int(draw(600, 2000)), int(draw(1, 20)), int(draw(1, 4)), int(draw(1, 3))
    order = ChunkShuffle(length, bool(draw(4)), seed, chunk, chunk * int(draw(40, 60)), next_epoch_share=0)
    shape, node = Shape(nodes * ranks, nodes, int(draw(1, 9))), int(draw(nodes))

    def plans(read_ahead):
        for rank in range(node * ranks, (node + 1) * ranks):
            yield DealtPlan(Items(order, Population(length)), shape, rank, "short", read_ahead=read_ahead)

    plain = list(plans(False))
    reading = [WithLeadIn(plan) if by_windows else WithStepsAhead(plan, 3) for plan in plans(by_windows)]
    steps, advised, own = plain[0].steps(), set(), set()
    first = int(draw(steps)) * (seed % 2)
    for step in range(steps):
        address, coming = Address(2, (), step), set()
        for plan, reference in zip(reading, plain, strict=True):
            records = reference.rows(address).index.tolist()
            own.update(records)
            if step >= first:
                rows = plan.rows(address)
                assert rows.index.tolist() == records
                assert step == first or advised.issuperset(rows.index[rows.valid].tolist())
                coming.update([] if rows.ahead is None else rows.ahead.tolist())
        advised |= coming
    assert advised <= own
