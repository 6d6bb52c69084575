"""A DataLoader whose batches come from a stream."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._stream.stream import Stream
from .._stream.transfers import Transfers
from ..protocol.checks import flag
from ..protocol.errors import UsageError
from ..protocol.spec import Spec
from . import frameworks
from .datasets import PathDataset, StreamDataset, as_dataset, whole_of
from .dealing import Dealing
from .fields import Fields, checked_fields
from .loops import EpochLoop, StreamLoop
from .order import Order, check_batch_sampler, order_of
from .progress import Progress
from .streams import Streams

_log = logging.getLogger("feedline")


class DataLoader(frameworks.SeenByFrameworks):
    """torch's DataLoader, over an ImageFolder, a path, a Subset of either, or a Stream.

    `transform`, `masks`, `targets`, `roles` and `keypoint_pairs` are for a path. `fields` is a list of the
    fields to yield, or a mapping of keys to them for a dict. `collate` and `draft` are as for a stream,
    and `device` delivers the batches there. docs/pytorch.md says what becomes of torch's arguments.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        transform: Any = None,
        fields: Fields | None = None,
        device: torch.device | str | int | None = None,
        collate: str | None = None,
        draft: bool = Spec.draft,
        masks: str | os.PathLike[str] | None = None,
        targets: str | os.PathLike[str] | None = None,
        roles: Mapping[str, str] | None = None,
        keypoint_pairs: Sequence[Sequence[int]] | None = None,
    ) -> None:
        # Frameworks make a loader again from the attributes that are named as its arguments.
        self.fields = checked_fields(fields)
        self.device = None if device is None else torch.device(device)
        self.collate = None if collate is None else Spec(batch_size=1, collate=collate).collate
        self.draft = flag("draft", draft)
        of_data = {"masks": masks, "targets": targets, "roles": roles, "keypoint_pairs": keypoint_pairs}
        given, dataset = dataset, as_dataset(dataset, transform, num_workers, **of_data)
        # A path's transform goes with its dataset. A loader's own is for that dataset when it is passed on.
        self.transform = transform if dataset is given else None
        if isinstance(dataset, StreamDataset):
            has_sampler = sampler is not None or batch_sampler is not None
            _check_agreement(
                dataset.stream, batch_size, shuffle, drop_last, has_sampler, transform, collate, draft
            )
            spec = dataset.stream._spec
            batch_size, shuffle, drop_last = spec.batch_size, None, spec.last == "drop"
        elif not isinstance(whole_of(dataset), PathDataset) and transform is not None:
            raise UsageError("transform= is for a path; an ImageFolder has its own, so set it there")
        super().__init__(
            dataset,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        if self._stream is None:
            check_batch_sampler(self.batch_sampler)
        self._progress, self._streams = Progress(), Streams()
        self._transfers: Transfers | None = None  # of the newest loop over a Stream
        self._warned: set[str] = set()
        self._dealing: Dealing | None = None  # of the copy that accelerate runs
        self._is_replaced = False
        frameworks.after_init(self)

    def check_worker_number_rationality(self) -> None:
        """There is nothing to warn of: the daemon starts no more decoders than the rank has cores."""

    @property
    def _stream(self) -> Stream | None:
        return self.dataset.stream if isinstance(self.dataset, StreamDataset) else None

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs."""
        if (stream := self._stream) is not None:
            return stream.epoch
        self._progress.follow_between_loops(self._order().sampler)
        return self._progress.next_loop.epoch

    def __len__(self) -> int:
        return super().__len__() if self._stream is None else len(self._stream)

    def __iter__(self) -> Any:
        return EpochLoop(self) if self._stream is None else StreamLoop(self, self._stream)

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch; a position just loaded in that very epoch is kept."""
        if (stream := self._stream) is not None:
            self._end_stream_loop()
            stream.set_epoch(epoch)
            return
        for sampler in (self.batch_sampler, getattr(self.batch_sampler, "sampler", None)):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)  # type: ignore[union-attr]
        self._progress.follow(self._order().sampler)
        self._progress.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The seed, and the position after the last batch handed over, as plain JSON."""
        if (stream := self._stream) is not None:
            return (
                self._transfers.state if self._transfers and self._transfers.is_ahead else stream.state_dict()
            )
        frameworks.check_state_is_used(self)
        order = self._order()
        self._progress.follow_between_loops(order.sampler)
        self._progress.seed_for(order, self.generator)
        return self._progress.state(order, draft=self.draft)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, with the saved seed. Nothing is replayed."""
        if (stream := self._stream) is not None:
            self._end_stream_loop()
            stream.load_state_dict(state)
        else:
            frameworks.check_state_is_used(self)
            self._progress.load(state, self._order(), self.generator, draft=self.draft)

    def _order(self) -> Order:
        order = order_of(self.batch_sampler)
        return order if self._dealing is None else self._dealing(order)

    def _seek(self, epoch: int, step: int) -> bool:
        """As `Stream._seek`, for a loop that begins now."""
        self.set_epoch(epoch)
        if (stream := self._stream) is not None:
            return stream._seek(epoch, step)
        return self._progress.seek(step, self._order())

    def _end_stream_loop(self) -> None:
        if self._transfers and self._transfers.is_ahead:
            self._transfers.close()
        self._transfers = None

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)


def _check_agreement(
    stream: Stream,
    batch_size: int | None,
    shuffle: bool | None,
    drop_last: bool,
    has_sampler: bool,
    transform: Any,
    collate: str | None,
    draft: bool,
) -> None:
    """A loader cannot change a stream, but it may repeat what the stream was opened with."""
    spec = stream._spec
    conflicts = {
        "batch_size": batch_size not in (None, 1, spec.batch_size),
        "shuffle": bool(shuffle) and not spec.shuffle,
        'drop_last, as last="drop",': drop_last and spec.last != "drop",
        "sampler": has_sampler,
        "transform": transform is not None,
        "collate": collate not in (None, spec.collate),
        "draft": draft and not spec.draft,
    }
    for name in (name for name, is_given in conflicts.items() if is_given):
        raise UsageError(
            f"a stream has its own order, ranks and batches; pass {name} to feed.stream() instead"
        )
