"""Everything that can be set about a daemon."""

from typing import Annotated

import msgspec

from feedline import UsageError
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
    memory: Annotated[int, msgspec.Meta(ge=1 << 20)] | None = None
    max_batch_bytes: Positive = 4 << 30
    max_streams: Positive = 1024
    max_pixels: Positive = DEFAULT_MAX_PIXELS
    worker_timeout: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 20.0
    ops: dict[str, str] = {}
    python_path: list[str] = []
    group: str | Annotated[int, msgspec.Meta(ge=0, lt=2**32 - 1)] | None = None
    secret_key: str | None = None
    allowed_keys: list[str] | None = None
    insecure: bool = False
    metrics: str | Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None

    @property
    def metrics_address(self) -> tuple[str, int] | None:
        if self.metrics is None:
            return None
        host, _, port = str(self.metrics).rpartition(":")
        if not port.isdecimal() or int(port) > 65535 or "/" in host:
            raise UsageError(f'metrics = {self.metrics!r} is wrong: write a port, or "HOST:PORT"')
        return host.strip("[]") or "127.0.0.1", int(port)
