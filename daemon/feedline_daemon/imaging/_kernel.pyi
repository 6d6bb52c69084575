from collections.abc import Sequence
from typing import Any

def build_index(jpeg: Any, /) -> bytes | None: ...
def indexed_sizes(data: Any, offsets: Any, lengths: Any, sizes: Any, /) -> None: ...
def jitter(pixels: Any, changes: list[tuple[int, float]], /) -> None: ...
def render(
    jobs: Any,
    sources: tuple[Any, ...],
    out: Any,
    succeeded: Any,
    planar: bool,
    color: int,
    sample: int,
    scale: Sequence[float],
    bias: Sequence[float],
    /,
) -> None: ...
def uses_avx2() -> bool: ...
