"""What `accelerator.prepare` makes of a loader. This is imported only once accelerate has been handed one.

accelerate has no way to register a kind of loader, so its function that rebuilds them is wrapped. Any other
loader passes through as it is.
"""

import copy
import functools
import json
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import accelerate.accelerator
import torch
from accelerate.data_loader import DataLoaderShard
from accelerate.utils import broadcast_object_list
from torch.utils import data

from .._stream.callers import calling
from ..protocol.checks import integer
from ..protocol.errors import UsageError
from .dealing import Dealing
from .frameworks import take_over
from .loader import DataLoader
from .prepared import PreparedLoader
from .progress import Progress, check_draft
from .streams import Streams


@functools.cache
def intercept_preparing() -> None:
    original = accelerate.accelerator.prepare_data_loader

    @functools.wraps(original)
    def prepare(loader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(loader, DataLoader):
            return original(loader, *arguments, **options)
        plain = {"dispatch_batches": False, "use_seedable_sampler": False, "use_stateful_dataloader": False}
        return _prepared(loader, lambda model: original(model, *arguments, **options | plain), options)

    accelerate.accelerator.prepare_data_loader = prepare


def _prepared(loader: DataLoader, prepare: Callable[[Any], Any], options: dict[str, Any]) -> PreparedLoader:
    own = copy.copy(loader)
    own._progress, own._streams, own._is_replaced = Progress(), Streams(), False
    # accelerate prepares a plain loader of as many batches, which shows its ranks, its device and its steps.
    batch_size = getattr(loader.batch_sampler, "batch_size", None)
    drop_last = getattr(loader.batch_sampler, "drop_last", False)
    samples = _Samples(own)
    model = prepare(data.DataLoader(samples, batch_size or 1, drop_last=drop_last))
    if not isinstance(model, DataLoaderShard):
        raise UsageError("feedline cannot prepare a loader for XLA; give it a DistributedSampler instead")
    own._dealing = dealing = _dealing(own, model.batch_sampler)
    if own._stream is None:
        take_over(loader, own)
        _agree_on_seed(own, options)
    ranks = own._order().world_size if own._stream is None else own._stream._spec.world_size
    # Where the loader shards itself, its filler is not where `gather_for_metrics` would cut.
    is_cut = (
        type(own.batch_sampler) is data.BatchSampler
        and not drop_last
        and (dealing.world_size > 1 or _is_filled(own))
    )
    steps = model if dealing.world_size > 1 else own
    prepared = PreparedLoader(
        own, model, steps, dealing.share(batch_size or 1) * ranks, len(samples) if is_cut else None
    )
    prepared.use_stateful_dataloader = options.get("use_stateful_dataloader", False)
    accelerator = calling("accelerate.accelerator", "prepare_data_loader")
    if accelerator is not None and not prepared.use_stateful_dataloader:
        _save_seed_and_epoch(accelerator, prepared)
    return prepared


class _Samples:
    """As many as the loader has before it is dealt."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader

    def __len__(self) -> int:
        loader, batches = self._loader, self._loader.batch_sampler
        if loader._stream is not None or (loader._dealing and loader._dealing.undoes_sampler):
            return len(loader.dataset)
        if type(batches) is data.BatchSampler:
            return len(batches.sampler)
        return len(batches) * (getattr(batches, "batch_size", None) or 1)


def _dealing(loader: DataLoader, shard: Any) -> Dealing:
    """With one rank where the loader is sharded already, as it must be only once."""
    world_size, splits = getattr(shard, "num_processes", 1), getattr(shard, "split_batches", False)
    if world_size == 1:
        return Dealing()
    dealing = Dealing(shard.process_index, world_size, splits, shard.even_batches)
    if loader._stream is None:
        if (order := loader._order()).world_size == 1:
            return dealing
        sampler = loader.sampler
        if (
            type(sampler) is data.DistributedSampler
            and order.world_size == world_size
            and not sampler.drop_last
        ):
            return Dealing(shard.process_index, world_size, splits, shard.even_batches, undoes_sampler=True)
        problem = None if getattr(order.sampler, "drop_last", False) else "its sampler shards it"
    else:
        len(loader)  # which makes a stream look at its ranks again
        spec = loader._stream._spec
        if spec.world_size != world_size:
            loader._warn_once(
                f"a stream keeps its own ranks: {spec.world_size}, where accelerate has {world_size}"
            )
        is_even = spec.last == "drop" or _is_filled(loader)
        problem = None if is_even else 'its stream was not opened with last="fill" and nodes=1'
    if splits:
        raise UsageError(
            "split_batches cannot divide a loader that shards itself; give it each rank's batch size"
        )
    if problem and not loader.drop_last:
        loader._warn_once(f"gather_for_metrics cannot drop this loader's filler rows, since {problem}")
    return Dealing()


def _is_filled(loader: DataLoader) -> bool:
    stream = loader._stream
    return stream is not None and stream._spec.last == "fill" and stream._spec.nodes == 1


def _is_draft(loader: DataLoader) -> bool:
    return loader.draft if loader._stream is None else loader._stream._spec.draft


def _agree_on_seed(loader: DataLoader, options: dict[str, Any]) -> None:
    progress, order = loader._progress, loader._order()
    has_own = progress.seed is not None or order.seed is not None or loader.generator or order.generator
    if options.get("use_seedable_sampler") and not has_own:  # as under Trainer, which saves no loader
        progress.seed = torch.initial_seed() if options.get("data_seed") is None else options["data_seed"]
    # It is drawn now, since a resume restores torch's generator before the first loop.
    seed = progress.seed_for(order, loader.generator)
    if order.world_size > 1:
        (progress.seed,) = broadcast_object_list([seed])


def _save_seed_and_epoch(accelerator: Any, prepared: PreparedLoader) -> None:
    """With `save_state`. The step is left to `skip_first_batches`, or it would be skipped twice."""
    name, reference = f"feedline_loader_{len(accelerator._dataloaders)}.json", weakref.ref(prepared)

    def save(_models: Any, _weights: Any, folder: str) -> None:
        on_each_node = accelerator.project_configuration.save_on_each_node
        is_saver = accelerator.is_local_main_process if on_each_node else accelerator.is_main_process
        if is_saver and (loader := reference()) is not None:
            state = loader.state_dict()
            saved = {"seed": state.get("seed"), "epoch": state["epoch"]}
            saved |= {"draft": True} if _is_draft(loader.base_dataloader) else {}
            Path(folder, name).write_text(json.dumps(saved))

    def load(_models: Any, folder: str) -> None:
        if (loader := reference()) is not None and (path := Path(folder, name)).exists():
            saved = json.loads(path.read_text())
            check_draft(saved, _is_draft(loader.base_dataloader))
            if saved["seed"] is not None:
                loader.base_dataloader._progress.seed = integer("seed", saved["seed"], -(2**63), 2**64 - 1)
            loader.set_epoch(saved["epoch"])

    accelerator.register_save_state_pre_hook(save)
    accelerator.register_load_state_pre_hook(load)
