"""What every kind of source is turned into before it is packed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..store.fields import Field


@dataclass(frozen=True, slots=True)
class Entry:
    """One record to be. `origin` names it in messages."""

    origin: str
    # For each image field, the file to read or the image's own bytes.
    images: dict[str, str | bytes]
    values: dict[str, Any]
    # Why it cannot be packed, where the source already knows.
    fault: str | None = None


@dataclass
class Source:
    fields: list[Field]
    count: int
    # The entries at these places in the source, in this order.
    entries: Callable[[list[int]], Iterable[Entry]]
    classes: list[str] | None = None
    vocabulary: list[str] | None = None
    # A folder that the output must stay out of.
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)
    # So that a pack which is bound to stop does so at once.
    first_fault: Entry | None = None
