"""One epoch of an ImageFolder or a path, with the steps and rows that torch's loader would have."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from torch.utils.data import default_collate

from .._stream import ranks
from .._stream.batch import Batch
from ..ops.base import size_after
from ..ops.calls import Call
from ..ops.translation.containers import with_inner_steps
from ..protocol.errors import BadRecordError, StateError, UsageError
from ..protocol.spec import Spec
from .datasets import PathDataset, places_in_whole, whole_of
from .fields import ATTRIBUTES, OF_OBJECTS, USUAL, names_in
from .order import Listing, Order, mixed
from .outputs import ALL_ROWS, Outputs
from .progress import Position, rank_of
from .streams import Opened

if TYPE_CHECKING:
    from .loader import DataLoader

_log = logging.getLogger("feedline")


class Epoch:
    """It reads the dataset, its transform and the sampler once, as they are when it begins."""

    def __init__(self, loader: "DataLoader", order: Order, seed: int, start: Position) -> None:
        self._streams, self._rank = loader._streams, rank_of(order)
        self._opened: Opened | None = None
        self._suits_next_epoch = order.is_fixed or not order.listing
        self._start, self._rows_left = start, 0
        self.steps = self.taken = 0
        whole = whole_of(loader.dataset)
        places, batch_size = _listing(order, seed, start.epoch)
        self._batch_size = batch_size = batch_size or order.batch_size
        records = len(places := places_in_whole(loader.dataset, places))
        if _rows(order, records, batch_size):
            hold = self._streams.hold(whole, loader.num_workers)
            spec = _spec(loader, whole, order, seed, batch_size)
            self._outputs = _outputs(loader, whole, spec)
            self._opened = self._streams.take(hold, places, spec)
            if roles := self._opened.stream._batches.opened.roles:
                outputs = self._outputs.with_roles(roles, spec)
                self._outputs = replace(outputs, fields=loader.fields, gives_pillow=False)
            self._opened.stream._batches.prefetches_next_epoch = self._suits_next_epoch
            self._go_to_start(self._opened, order, records)

    def _go_to_start(self, opened: Opened, order: Order, records: int) -> None:
        stream, start = opened.stream, self._start
        if start.stream is None:
            stream._seek(start.epoch, start.step)
        else:
            try:
                stream.load_state_dict(self._stream_state(start, stream.state_dict(), order))
            except StateError as error:
                advice = "Make the loader as it was, with a sampler that repeats its order"
                message = str(error).replace("Open the stream as it was", advice)
                raise StateError(
                    message.replace("set_epoch()", "loader.set_epoch(loader.epoch + 1)")
                ) from None
        if stream.epoch == start.epoch:  # else other ranks or batches have left nothing of it
            state = stream.state_dict()
            self._start = Position(start.epoch, state["step"], state, self._rank)
            records -= sum(world_size * size * steps for world_size, _, size, steps in state["history"])
            taken = state["step"] - sum(segment[3] for segment in state["history"])
            self._rows_left = max(_rows(order, records, self._batch_size) - taken * self._batch_size, 0)
            self.steps = -(-self._rows_left // self._batch_size)
            self._batches: Iterator[Batch] = iter(stream)

    def _stream_state(self, start: Position, own: dict[str, Any], order: Order) -> dict[str, Any]:
        state = {**(start.stream or {}), "step": start.step}
        saved = state["order"]
        if start.rank != self._rank and (order.listing or order.world_size == 1):
            # Its list of records, or its seed, was another rank's own.
            saved = own["order"] if saved.get("shuffle") == own["order"]["shuffle"] else saved
        # `last` follows from the ranks, which may have changed, and moves no record before the last step.
        return state | {"order": saved | {"last": own["order"]["last"]}}

    def position_after(self, steps: int) -> Position:
        return replace(self._start, step=self._start.step + steps)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._rows_left or not self._opened:
            raise StopIteration
        try:
            batch = next(self._batches)
        except BadRecordError as error:
            way_out = "take it out of the dataset, or give the loader a stream that has"
            raise BadRecordError(str(error).replace("or pass on_error=", f"{way_out} on_error=")) from None
        rows = min(self._rows_left, self._batch_size)
        self._rows_left -= rows
        self.taken += 1
        if not self._rows_left and self._suits_next_epoch:
            self._streams.give_back(self._opened)
        elif not self._rows_left:
            self._opened.stream.close()
        return self._outputs(batch, slice(rows) if rows < len(batch.valid) else ALL_ROWS)


def _listing(order: Order, seed: int, epoch: int) -> Listing:
    if order.listing is None:
        assert order.places is not None
        return Listing(order.places)
    if not hasattr(sampler := order.sampler, "epoch"):
        return order.listing(seed, epoch)
    told, sampler.epoch = sampler.epoch, epoch
    try:
        return order.listing(seed, epoch)
    finally:
        sampler.epoch = told


def _rows(order: Order, records: int, batch_size: int) -> int:
    """Those that this rank gets."""
    sharing = 1 if order.listing else order.world_size
    if order.even in ("fill", "none"):
        steps, tail = divmod(records, sharing * batch_size)
        own = batch_size * bool(tail) if order.even == "fill" else tail - order.rank * batch_size
        return steps * batch_size + min(max(own, 0), batch_size)
    rows = records // sharing if order.even == "drop" else -(-records // sharing)
    return rows - rows % batch_size if order.drop_last else rows


def _spec(loader: "DataLoader", whole: Any, order: Order, seed: int, batch_size: int) -> Spec:
    is_path = isinstance(whole, PathDataset)
    stored = whole.fields if is_path else USUAL
    roles = whole.roles if is_path else {}
    if loader.fields is not None:
        added = (*ATTRIBUTES, "size") if loader.collate == "pad" else ATTRIBUTES
        fields = [name for name in names_in(loader.fields) if name in stored or name not in added]
    else:
        fields = list(USUAL if set(USUAL) <= set(stored) and not roles else stored)
    options: dict[str, Any] = {"seed": seed, "last": "drop" if order.drop_last else "short"}
    options |= whole.declared if is_path else {}
    if order.listing:
        # A record that two ranks list gets other draws on each.
        options["seed"] = mixed(seed, rank) if (rank := rank_of(order)) else seed
    elif order.world_size > 1:
        # Padded, and then cut to the rows that torch would give.
        options |= {"rank": order.rank, "world_size": order.world_size, "last": "pad"}
        if order.even in ("fill", "none"):  # dealt as on one node, so that the fillers come last
            options["last"] = "fill"
        elif is_path:
            options["nodes"] = _nodes(order)
    spec = Spec(
        batch_size=batch_size,
        shuffle=not order.listing,
        transform=_transform(loader, whole),
        fields=fields,
        exif=is_path,
        draft=loader.draft,
        collate=loader.collate or Spec.collate,
        **options,
    )
    return replace(spec, collate="list") if _needs_lists(loader, spec, roles) else spec


def _needs_lists(loader: "DataLoader", spec: Spec, roles: Mapping[str, str]) -> bool:
    """Images may differ in size for a detection model, and for a collate_fn, which can pad them."""
    taken = {roles[name] for name in spec.fields or () if name in roles}
    takes_lists = taken & OF_OBJECTS or (taken and loader.collate_fn is not default_collate)
    return bool(takes_lists) and loader.collate is None and size_after(spec.transform) is None


def _transform(loader: "DataLoader", whole: Any) -> Any:
    return whole.transform if loader.transform is None else loader.transform


def _nodes(order: Order) -> int:
    """So that each node reads only its own chunks, where the sampler's ranks are the launcher's."""
    with contextlib.suppress(UsageError):
        if (found := ranks.resolve(None, None, None)).world_size == order.world_size:
            return found.nodes
    return 1


def _outputs(loader: "DataLoader", whole: Any, spec: Spec) -> Outputs:
    streams, target_transform = loader._streams, whole.target_transform
    mixes = any(op.scope == "batch" for op in spec.transform)
    if mixes and (target_transform is not None or not streams.serves_labels):
        raise UsageError(
            "a transform that mixes labels needs them as plain integers, with no target_transform; change "
            "the dataset's samples, or mix in collate_fn"
        )
    has_python = any(isinstance(op, Call) for op in spec.every_op)
    if has_python and loader.worker_init_fn and loader.num_workers:
        loader._warn_once(
            "worker_init_fn is never called. feedline seeds random, numpy and torch for each sample; "
            "whatever else the transform needs, let it set up when it is first called"
        )
    makes_arrays = any(
        type(step).__name__ == "ToNumpy" for step in with_inner_steps(_transform(loader, whole))
    )
    ends_in_python = any(isinstance(op, Call) and op.is_last for op in spec.transform)
    return Outputs(
        loader.fields or list(spec.fields or ()),
        None if loader.collate_fn is default_collate else loader.collate_fn,
        target_transform,
        streams.samples,
        streams.serves_labels,
        gives_pillow=getattr(spec.transform, "kind", "") == "pillow" and not (makes_arrays or ends_in_python),
    )
