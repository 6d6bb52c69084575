"""What every kind of source is turned into before it is packed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..store.fields import Field


@dataclass(frozen=True, slots=True)
class Entry:
    """One record to be. `origin` names it in messages."""

    origin: str
    # For each image field, the file to read.
    images: dict[str, str]
    values: dict[str, Any]
    # Why it cannot be packed, where the source already knows.
    fault: str | None = None


@dataclass
class Source:
    fields: list[Field]
    entries: Iterable[Entry]
    count: int
    classes: list[str] | None = None
    # A folder that the output must stay out of.
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)
