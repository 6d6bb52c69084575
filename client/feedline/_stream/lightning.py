"""Where a loop has to begin under a Lightning trainer.

Lightning counts epochs and steps itself, but tells a loader only the epoch, and only through a sampler.
"""

import logging
import math
from typing import Any, NamedTuple

from .callers import calling

_log = logging.getLogger("feedline")


class Place(NamedTuple):
    epoch: int
    step: int = 0


def follow(loader: Any, *, is_shuffle_fixed: bool) -> None:
    """Move a stream or loader whose loop begins now, if `trainer.fit` runs it.

    `is_shuffle_fixed` says that Lightning cannot turn this loader's shuffling off.
    """
    fit = calling("loops.fit_loop", "run")
    place = None if fit is None else _place(loader, fit, is_shuffle_fixed)
    if place and not loader._seek(*place):
        _log.warning(
            "this epoch began with other ranks or another batch size, and Lightning counts steps as if it "
            "had not: it may leave out records, or the epoch's validation; change them at an epoch's end"
        )


def _place(loader: Any, fit: Any, is_shuffle_fixed: bool) -> Place | None:
    try:
        epoch = fit.epoch_progress.current.processed
        if fit.trainer.validating:
            is_validated = _is_among(loader, fit.epoch_loop.val_loop._combined_loader)
            return Place(epoch) if is_validated else None  # so the sanity check shifts nothing
        return _in_training(loader, fit, epoch, is_shuffle_fixed)
    except AttributeError as error:
        _log.warning("this version of Lightning is unknown (%s), so a resume may repeat batches", error)
        return None


def _is_among(loader: Any, combined: Any) -> bool:
    return combined is not None and any(each is loader for each in combined.flattened)


def _in_training(loader: Any, fit: Any, epoch: int, is_shuffle_fixed: bool) -> Place | None:
    combined, trainer, progress = fit._combined_loader, fit.trainer, fit.epoch_loop.batch_progress
    if not _is_among(loader, combined):
        return None
    # Beside a loader with no length, Lightning fetches ahead of its counters.
    if fit._data_fetcher.length is None:
        return None
    # It leaves the states unloaded at an epoch's end, and once `estimated_stepping_batches` has been read.
    stateful = [each for each in combined.flattened if hasattr(each, "load_state_dict")]
    states = fit._combined_loader_states_to_load
    if trainer.ckpt_path and len(states) == len(stateful):
        loader.load_state_dict(next(s for each, s in zip(stateful, states, strict=True) if each is loader))
    step = progress.current.ready % fit.max_batches
    if trainer.overfit_batches and is_shuffle_fixed:
        return Place(0, step)
    if trainer.ckpt_path and trainer.max_steps > 0 and not step and _skipped_an_epoch(fit, epoch):
        _log.warning(
            "Lightning skipped an epoch number when it resumed, so the order is not an unbroken run's; "
            "with max_steps, save with every_n_train_steps or save_on_train_epoch_end=False"
        )
    steps = len(loader)
    if steps >= fit.max_batches:
        return Place(epoch, step)
    # Lightning may cycle the shorter of several loaders. Each pass is an epoch of that loader's own.
    passes = math.ceil(fit.max_batches / steps) if combined._mode == "max_size_cycle" else 1
    return Place(epoch * passes + step // steps, step % steps)


def _skipped_an_epoch(fit: Any, epoch: int) -> bool:
    """It resumes with the last epoch's count of steps, so the new epoch ends at once, or after one step."""
    steps = fit.epoch_loop.batch_progress
    return steps.current.ready >= fit.max_batches or steps.total.completed == (epoch - 1) * fit.max_batches
