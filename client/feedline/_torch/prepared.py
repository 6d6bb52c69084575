"""A loader in accelerate's own wrapper, so that gathering and gradient accumulation know its last batch."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any

import torch
from accelerate.data_loader import DataLoaderShard

from .loader import DataLoader

# `skip_first_batches` gives these to a torch loader of its own, which only has to pass batches on.
_PASSING_ON = {
    "num_workers": 0,
    "pin_memory": False,
    "timeout": 0,
    "worker_init_fn": None,
    "multiprocessing_context": None,
    "prefetch_factor": None,
    "persistent_workers": False,
}


class PreparedLoader(DataLoaderShard):  # type: ignore[misc]
    """It iterates `loader`. Its `dataset` and `batch_sampler` are what `skip_first_batches` builds on."""

    _is_accelerate_prepared = True

    def __init__(
        self, loader: DataLoader, model: Any, steps: Sized, batch_size: int, samples: int | None
    ) -> None:
        """`model` has the settings. `samples` is what `gather_for_metrics` cuts an epoch to."""
        super().__init__((), model.device, _drop_last=samples is None, _non_blocking=model._non_blocking)
        self.base_dataloader = loader
        self.dataset = _BatchesByStep(self, samples)
        self.batch_sampler = _Steps(self, steps, batch_size)
        self.__dict__.update(_PASSING_ON, collate_fn=_unchanged)
        self.generator = torch.Generator()  # or that torch loader would draw from the model's generator
        self._state: Callable[[], dict[str, Any]] | None = None  # while the loader is a batch ahead

    def __len__(self) -> int:
        return len(self.batch_sampler)

    @property
    def iteration(self) -> int:
        return self.base_dataloader.epoch

    @iteration.setter
    def iteration(self, _: int) -> None:
        """The loader counts its epochs itself, also those that end early or run with batches skipped."""

    def set_epoch(self, epoch: int) -> None:
        self.base_dataloader.set_epoch(epoch)
        self._state = self.dataset.loop = None

    def _update_state_dict(self) -> None:
        """accelerate calls this before it takes a batch ahead, and once more at the end."""
        self._state = None if self.end_of_dataloader else _state_now(self.base_dataloader)

    def state_dict(self) -> dict[str, Any]:
        return (self._state or self.base_dataloader.state_dict)()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.base_dataloader.load_state_dict(state)
        self._state = None


def _state_now(loader: DataLoader) -> Callable[[], dict[str, Any]]:
    """It is put together only when asked for, since that reads the sampler's indices."""
    if loader._stream is not None:
        return loader.state_dict().copy
    progress = copy.copy(loader._progress)
    return lambda: progress.state(loader._order(), draft=loader.draft)


class _Steps:
    """A batch sampler that names each batch by its step, so that skipping some costs nothing."""

    def __init__(self, prepared: PreparedLoader, steps: Sized, batch_size: int) -> None:
        self._prepared, self._steps = prepared, steps
        self.batch_size = batch_size  # of all ranks together

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[list[int]]:
        epoch = self._prepared.iteration
        yield from (_Step([step]) for step in range(len(self)))
        # If all were skipped, the state was saved after the last batch, and is in the next epoch already.
        if self._prepared.dataset.loop is not None:
            self._prepared.set_epoch(epoch + 1)


class _BatchesByStep:
    """The loader's dataset in all else."""

    def __init__(self, prepared: PreparedLoader, samples: int | None) -> None:
        self._prepared, self._dataset = prepared, prepared.base_dataloader.dataset
        self.total_dataset_length = samples
        self.loop: Iterator[Any] | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """So that `prepared.dataset.transform = ...` reaches the dataset."""
        if name.startswith("_") or name in ("total_dataset_length", "loop"):
            super().__setattr__(name, value)
        else:
            setattr(self._dataset, name, value)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        return self._dataset[index]

    def set_epoch(self, epoch: int) -> None:
        self._prepared.set_epoch(epoch)

    def __getitems__(self, steps: list[int]) -> Any:
        loader = self._prepared.base_dataloader
        if not isinstance(steps, _Step):  # somebody's own loader over this dataset
            return [self._dataset[index] for index in steps]
        if self.loop is None:
            loader._seek(loader.epoch, steps[0])
            self.loop = iter(loader)
        else:
            self._prepared._state = _state_now(loader)
        return next(self.loop)


class _Step(list[int]):
    """Tells a step from a record's index."""


def _unchanged(batch: Any) -> Any:
    return batch
