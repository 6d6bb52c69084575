"""A loader's seed, its epochs and its saved state."""

import copy
import logging
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._stream.ranks import process_group
from ..protocol.checks import integer
from ..protocol.errors import StateError, UsageError
from .order import Order

_log = logging.getLogger("feedline")

_STATE_VERSION = 1


@dataclass(frozen=True)
class Position:
    epoch: int
    step: int = 0
    # Within an epoch: the state of its stream as the loop began, and the rank whose stream that was.
    stream: Mapping[str, Any] | None = None
    rank: int = 0


class _CountedSetEpoch:
    """Takes the place of a sampler's `set_epoch`, since `epoch` does not show a call that repeats it."""

    def __init__(self, sampler: Any) -> None:
        self._sampler, self.calls = sampler, 0

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.calls += 1
        return type(self._sampler).set_epoch(self._sampler, *arguments, **options)


def rank_of(order: Order) -> int:
    """A sampler of the user's own may shard without our knowing."""
    return order.rank if order.world_size > 1 else (process_group() or (0, 1))[0]


class Progress:
    def __init__(self) -> None:
        self.seed: int | None = None
        self.next_loop = Position(0)
        self.position = Position(0)  # just after the last batch handed over
        self.loaded: Mapping[str, Any] | None = None  # a state, until a loop begins
        self.newest: weakref.ref[Any] | None = None  # the loop that last moved the two
        self.moves = 0  # by set_epoch or a load, after which older loops move nothing
        self.looks = 0  # the loops begun in this epoch that were too short to count
        self._seen: tuple[int, int] | None = None  # the sampler's calls of set_epoch, and its epoch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"newest": None}

    def seed_for(self, order: Order, generator: torch.Generator | None) -> int:
        """It is drawn at the first loop, as torch's is, so that making a loader moves no generator."""
        if self.seed is None:
            source = generator if order.generator is None else order.generator
            self.seed = _drawn_seed(source) if order.seed is None else order.seed
        return self.seed

    def follow(self, sampler: Any) -> None:
        """Go to the sampler's epoch, if that was set since the last look."""
        if self._has_changed(sampler):
            self.set_epoch(sampler.epoch)

    def follow_between_loops(self, sampler: Any) -> None:
        """Some scripts call `set_epoch` at every step, which moves no loop that is under way."""
        if not (self.position.step and self.newest and self.newest() is not None):
            self.follow(sampler)

    def _has_changed(self, sampler: Any) -> bool:
        if not hasattr(sampler, "epoch"):
            return False
        if "set_epoch" not in vars(sampler):
            sampler.set_epoch = _CountedSetEpoch(sampler)
        earlier, self._seen = self._seen, (getattr(sampler.set_epoch, "calls", 0), sampler.epoch)
        return earlier != self._seen

    def set_epoch(self, epoch: int) -> None:
        """A position that was loaded in that very epoch is kept."""
        if (epoch := integer("epoch", epoch, 0, 2**60)) != self.next_loop.epoch or not self.next_loop.step:
            self._move(Position(epoch))

    def seek(self, step: int, order: Order) -> bool:
        if saved := self.next_loop.stream:
            shape = saved.get("shape", {})
            is_dealt_alike = order.listing or shape.get("world_size") == order.world_size
            if (
                saved.get("history")
                or not is_dealt_alike
                or order.batch_size not in (0, shape.get("batch_size"))
            ):
                return False
        if step not in (0, self.next_loop.step):
            self._move(Position(self.next_loop.epoch, step))
        return True

    def _move(self, position: Position) -> None:
        if position.epoch != self.next_loop.epoch:
            self.looks = 0
        self.moves += 1
        self.next_loop = self.position = position
        self.newest = None

    def state(self, order: Order, *, draft: bool) -> dict[str, Any]:
        position = self.position
        return {
            "loader": _STATE_VERSION,
            "seed": self.seed,
            "rank": position.rank if position.stream else rank_of(order),
            "epoch": position.epoch,
            "step": position.step,
            "stream": copy.deepcopy(position.stream),
        } | ({"draft": True} if draft else {})

    def load(self, state: Any, order: Order, generator: torch.Generator | None, *, draft: bool) -> None:
        try:
            if integer("its version", state["loader"], 1) > _STATE_VERSION:
                raise StateError(f"the state has version {state['loader']}; upgrade feedline to load it")
            seed = integer("seed", state["seed"], -(2**63), 2**64 - 1)
            epoch, step, rank = (integer(name, state[name], 0, 2**60) for name in ("epoch", "step", "rank"))
            stream = (
                copy.deepcopy({**state["stream"], "order": {**state["stream"]["order"]}}) if step else None
            )
        except (KeyError, TypeError, IndexError, UsageError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise StateError(f"this is not what a loader's state_dict() returns: {cause}") from None
        check_draft(state, draft)
        is_alone = order.world_size == 1 and not order.is_fixed
        if is_alone and rank != rank_of(order) and self.seed_for(order, generator) != seed:
            # With the saved seed, ranks that had orders of their own would all get the same batches.
            _log.warning(
                "the loader's state is rank %d's, and nothing shards this loader, so this rank keeps its own "
                "seed and resumes only the epoch and the step; to be exact, save a state on each rank",
                rank,
            )
        else:
            self.seed = seed
        self._has_changed(order.sampler)  # the state overrules what the sampler was told before
        self._move(Position(epoch, step, stream, rank))
        self.loaded = copy.deepcopy(state)


def check_draft(state: Mapping[str, Any], draft: bool) -> None:
    if (saved := state.get("draft", False)) != draft:
        raise StateError(
            f"the state is from a loader with draft={saved}, which gives other pixels. "
            "Make the loader as it was, or go on with set_epoch() instead"
        )


def _drawn_seed(generator: torch.Generator | None) -> int:
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))
