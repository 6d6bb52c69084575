"""What `iter(loader)` gives. A loop begins at its first batch, as frameworks set the epoch after `iter`."""

import weakref
from typing import TYPE_CHECKING, Any, Self

from torch.utils.data import default_collate

from .._stream.stream import Stream
from .._stream.transfers import Transfers
from . import frameworks
from .epoch import Epoch
from .outputs import Outputs
from .progress import Position

if TYPE_CHECKING:
    from .loader import DataLoader

# More looks at one first batch than this, and the script means them to differ.
_USUAL_LOOKS = 4


class Loop:
    """Not a generator, so that it can go on after an error."""

    def __init__(self, loader: "DataLoader") -> None:
        self._loader = loader
        self._items: Transfers | None = None

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._items is None:
            frameworks.before_loop(self._loader)
            self._items = self._begin()
        return self._take(self._items)

    def _begin(self) -> Transfers:
        raise NotImplementedError

    def _take(self, items: Transfers) -> Any:
        return next(items)


class EpochLoop(Loop):
    """Over an ImageFolder or a path. The loader's state follows the loop that handed over the last batch."""

    def _begin(self) -> Transfers:
        loader, progress, order = self._loader, self._loader._progress, self._loader._order()
        progress.follow(order.sampler)
        self._start, self._moves = progress.next_loop, progress.moves
        # A look at the first batch must neither put one rank an epoch ahead, nor end a resumed epoch.
        is_resumed = progress.loaded is not None and self._start.step
        self._look = order.look if order.is_shared or is_resumed else -1
        epoch = self._epoch = Epoch(loader, order, progress.seed_for(order, loader.generator), self._start)
        progress.loaded = None
        progress.looks += 1
        self._note_position(0)
        if progress.looks > _USUAL_LOOKS:
            loader._warn_once(
                "each next(iter(loader)) gives the same batch, so that sharded ranks stay in one epoch; for "
                "new batches, keep one iterator, or call set_epoch"
            )
        return Transfers(epoch, device=loader.device, pin_memory=loader.pin_memory, state=lambda: epoch.taken)

    def _take(self, items: Transfers) -> Any:
        item = next(items)
        self._note_position(items.state)
        return item

    def _note_position(self, steps: int) -> None:
        if (progress := self._loader._progress).moves != self._moves:
            return
        if steps > min(self._look, self._epoch.steps - 1):
            progress.looks = 0
            if progress.next_loop.epoch <= self._start.epoch:  # a nested loop may have gone further
                progress.next_loop = Position(self._start.epoch + 1)
        progress.newest = weakref.ref(self)
        is_over = steps >= self._epoch.steps
        progress.position = progress.next_loop if is_over else self._epoch.position_after(steps)


class StreamLoop(Loop):
    """Over a Stream, which keeps its own position."""

    def __init__(self, loader: "DataLoader", stream: Stream) -> None:
        super().__init__(loader)
        self._stream = stream

    def _begin(self) -> Transfers:
        loader, stream = self._loader, self._stream
        collate_fn = None if loader.collate_fn is default_collate else loader.collate_fn
        spec, roles = stream._spec, stream._batches.opened.roles
        fields = loader.fields or (None if spec.named_views or roles else spec.fields)
        loader._end_stream_loop()
        loader._transfers = Transfers(
            map(Outputs(fields, collate_fn).with_roles(roles, spec), stream),
            device=loader.device,
            pin_memory=loader.pin_memory,
            state=stream.state_dict,
        )
        return loader._transfers
