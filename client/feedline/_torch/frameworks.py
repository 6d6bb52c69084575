"""What a loader does for the frameworks that copy, wrap or drive it. None of them is imported here."""

import sys
from typing import TYPE_CHECKING, Any

from torch.utils import data

from .._stream import lightning
from .._stream.callers import calling, frames
from .._stream.ranks import process_group
from ..protocol.errors import UsageError

if TYPE_CHECKING:
    from .loader import DataLoader

_PREPARE = "pass the loader through accelerator.prepare() first; under Trainer, self.accelerator.prepare()"
# Modules that make a plain torch loader from another's attributes, and the way out of each.
_REBUILDERS = {
    "accelerate.data_loader": _PREPARE,
    "ray.train.": "give the loader a DistributedSampler, and Ray leaves it as it is",
}


class SeenByFrameworks(data.DataLoader[Any]):  # type: ignore[misc]
    """The attributes that frameworks read as they take a loader over."""

    @property
    def _is_accelerate_prepared(self) -> bool:
        """accelerate asks this just before it would make a plain torch loader of this one."""
        if "accelerate.accelerator" in sys.modules:
            from .accelerate import intercept_preparing

            intercept_preparing()
        return False

    @property
    def worker_init_fn(self) -> Any:
        """It is read to copy a loader. A plain copy would be slow, and have another order and no `fields`."""
        for module, way_out in _REBUILDERS.items():
            if _caller().startswith(module):
                raise UsageError(
                    f"{module.partition('.')[0]} would replace feedline's DataLoader with torch's; {way_out}"
                )
        return self.__dict__["worker_init_fn"]

    @worker_init_fn.setter
    def worker_init_fn(self, function: Any) -> None:
        self.__dict__["worker_init_fn"] = function

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """Fabric's wrapper copies this, and forwards no methods."""
        attributes = super().__dict__
        if not _caller().endswith("fabric.wrappers"):
            return attributes
        return attributes | {
            name: getattr(self, name) for name in ("state_dict", "load_state_dict", "set_epoch")
        }


def _caller() -> str:
    """The module that called the function that asks."""
    return sys._getframe(2).f_globals.get("__name__") or ""


def after_init(loader: "DataLoader") -> None:
    """Lightning and Fabric add their sampler by making the loader again."""
    for module, frame in frames():
        if frame.f_code.co_name == "_reinstantiate_wrapped_cls" and module.endswith("fabric.utilities.data"):
            if isinstance(original := frame.f_locals.get("orig_object"), SeenByFrameworks):
                take_over(original, loader)
            return


def take_over(original: "DataLoader", copy: "DataLoader") -> None:
    if original._stream is None:  # else both have the stream's position
        original._is_replaced = True
        if original._progress.loaded is not None:
            copy.load_state_dict(original._progress.loaded)


def check_state_is_used(loader: "DataLoader") -> None:
    if loader._is_replaced:
        loader._warn_once(
            "a framework runs a copy of this loader, which has a state of its own; save and load that of the "
            "loader that prepare() or setup_dataloaders() returned"
        )


def before_loop(loader: "DataLoader") -> None:
    lightning.follow(loader, is_shuffle_fixed=loader._stream is not None)
    if loader._stream is not None:
        return
    if getattr(calling("fabric.wrappers", "__iter__"), "_dataloader", None) is loader:
        # Fabric has just set the epoch to its count of loops, which begins at 0 after a resume too.
        loader.set_epoch(loader._progress.next_loop.epoch)
    elif loader._dealing is None and _is_unsharded_under_trainer(loader):
        loader._warn_once(
            f"Trainer gives every rank all records of a loader that is not prepared; {_PREPARE}"
        )


def _is_unsharded_under_trainer(loader: "DataLoader") -> bool:
    if (process_group() or (0, 1))[1] == 1 or loader._order().world_size > 1:
        return False
    # A callback may well run a whole loader of its own, so only Trainer's own loops count.
    return (
        next((name for name, _ in frames() if not name.startswith("feedline.")), "") == "transformers.trainer"
    )
