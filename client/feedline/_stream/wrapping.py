"""Noticing a stream that accelerate reads through somebody's IterableDataset."""

import logging

from ..protocol.errors import UsageError
from .callers import frames
from .ranks import Ranks

_log = logging.getLogger("feedline")

WAY_OUT = "pass accelerator.prepare(feedline.torch.DataLoader(stream)) in its place"


def check_wrapping(name: str, ranks: Ranks, *, warn: bool) -> None:
    for module, frame in frames():
        if module.startswith("feedline._torch"):
            warn = False  # a prepared loader is read by accelerate too
        if module != "accelerate.data_loader":
            continue
        # Both take what they read for all the data, and give each rank a part of it.
        divides = frame.f_code.co_qualname.startswith(("IterableDatasetShard.", "DataLoaderDispatcher."))
        if divides and ranks.world_size > 1:
            raise UsageError(
                f"the stream of {name!r} is {ranks}, and accelerate divides the IterableDataset around it "
                f"again, so most records would never be seen; {WAY_OUT}"
            )
        if warn:
            _log.warning(
                "the stream of %r is inside an IterableDataset, where accelerate and Trainer cannot restore "
                "its position, so a resume may replay batches; %s",
                name,
                WAY_OUT,
            )
        return
