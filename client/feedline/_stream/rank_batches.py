"""The batches of one spec under one set of ranks, by address."""

import dataclasses
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from .._transport.deliveries import Delivery
from .._transport.fetcher import Fetcher
from .._transport.sockets import ask
from ..protocol.address import Address, History
from ..protocol.answers import Described, Measured
from ..protocol.choice import Choice
from ..protocol.errors import DatasetError, StateError, UsageError
from ..protocol.route import Route
from ..protocol.spec import Spec
from .ranks import Ranks
from .state import load_state


class RankBatches:
    """It has no position. A stream replaces it when its ranks change."""

    def __init__(self, route: Route, choice: Choice, spec: Spec) -> None:
        self._route, self.choice, self.spec = route, choice, spec
        self._fetcher = Fetcher(route, choice, spec.to_wire())
        self.close = weakref.finalize(self, self._fetcher.close)
        self.name, self.shape, self.opened = choice.label, spec.shape, self._fetcher.opened
        self.ranks = Ranks(spec.rank, spec.world_size, spec.nodes)
        self.prefetches_next_epoch = True  # a loader that opens a stream for each epoch turns this off
        self._epoch_ends: dict[History, int] = {(): self.opened.steps}

    @property
    def is_open(self) -> bool:
        return self.close.alive

    def describe_dataset(self) -> Described:
        return ask(self._route, "describe", Described, dataset=self.choice.to_wire())

    def for_ranks(self, ranks: Ranks) -> "RankBatches":
        """Its replacement. If that cannot be opened, this one stays usable."""
        self._fetcher.close()  # first, as the daemon may not have the memory for both
        other = RankBatches(self._route, self.choice, dataclasses.replace(self.spec, **ranks._asdict()))
        if other.opened.fingerprint != self.opened.fingerprint:
            other.close()
            raise DatasetError(f"{self.name!r} has changed since this stream was opened; open another")
        return other

    def position_of(self, state: Mapping[str, Any]) -> Address:
        position = load_state(state, self.shape, self.opened)
        if position.history not in self._epoch_ends:
            question = {
                "dataset": self.choice.to_wire(),
                "spec": self.spec.to_wire(),
                "history": position.history,
            }
            self._epoch_ends[position.history] = ask(self._route, "measure", Measured, **question).steps
        end = self._epoch_ends[position.history]
        if position.step > end:
            raise StateError(f"the state is at step {position.step}, past the {end} steps of its epoch")
        return position if position.step < end else Address(position.epoch + 1)

    def after(self, address: Address) -> Address:
        epoch, history, step = address
        return (
            Address(epoch, history, step + 1) if step + 1 < self._epoch_ends[history] else Address(epoch + 1)
        )

    def _onwards(self, address: Address) -> Iterator[Address]:
        epoch = address.epoch
        while self.prefetches_next_epoch or address.epoch == epoch:
            yield address
            address = self.after(address)

    def take(self, address: Address, *, consume: bool) -> Delivery:
        if not self.is_open:
            raise UsageError(f"the stream of {self.name!r} is closed; open another with feed.stream()")
        return self._fetcher.take(self._onwards(address), consume=consume)
