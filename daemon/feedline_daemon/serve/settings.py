"""Everything that can be set about a daemon."""

from typing import Annotated

import msgspec

from feedline import UsageError
from feedline.protocol.limits import MAX_WORKERS
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.store.sources.options import SourceOptions

Workers = Annotated[int, msgspec.Meta(ge=1, le=MAX_WORKERS)]
Positive = Annotated[int, msgspec.Meta(ge=1)]


class DatasetSettings(SourceOptions, frozen=True, kw_only=True):
    path: str

    @property
    def source_options(self) -> SourceOptions:
        return SourceOptions(**{name: getattr(self, name) for name in SourceOptions.__struct_fields__})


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
    def code_folder(self) -> str | None:
        return None

    @property
    def holds_folder(self) -> str | None:
        return None

    @property
    def metrics_address(self) -> tuple[str, int] | None:
        if self.metrics is None:
            return None
        host, _, port = str(self.metrics).rpartition(":")
        if not port.isdecimal() or int(port) > 65535 or "/" in host:
            raise UsageError(f'metrics = {self.metrics!r} is wrong: write a port, or "HOST:PORT"')
        return host.strip("[]") or "127.0.0.1", int(port)


class PrivateSettings(Settings, frozen=True):
    """A config cannot give these, so only a private daemon ever takes code or holds."""

    owners_folder: str | None = None
    # Then `decoders` is the most that a hold may ask for.
    takes_holds: bool = False

    @property
    def code_folder(self) -> str | None:
        return self.owners_folder

    @property
    def holds_folder(self) -> str | None:
        return self.owners_folder if self.takes_holds else None
