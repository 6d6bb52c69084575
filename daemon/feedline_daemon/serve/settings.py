"""Everything that can be set about a daemon."""

from typing import Annotated

import msgspec

from feedline._local import MAX_WORKERS

from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..store.foreign.options import Reading

Workers = Annotated[int, msgspec.Meta(ge=1, le=MAX_WORKERS)]
Positive = Annotated[int, msgspec.Meta(ge=1)]


class DatasetSettings(Reading, frozen=True, kw_only=True):
    path: str

    @property
    def reading(self) -> Reading:
        return Reading(layout=self.layout, pixel_order=self.pixel_order, resolution=self.resolution)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """None stands for a default that depends on the machine."""

    datasets: dict[str, DatasetSettings] = {}
    endpoints: list[str] = []
    decoders: Workers | None = None
    readers: Workers | None = None
    memory: Positive | None = None
    max_batch_bytes: Positive = 4 << 30
    max_streams: Positive = 1024
    max_pixels: Positive = DEFAULT_MAX_PIXELS
    worker_timeout: Annotated[float, msgspec.Meta(gt=0)] = 20.0
