"""feedline bench."""

import time
from pathlib import Path
from typing import Any

import click
import msgspec

import feedline
from feedline import ops
from feedline.ops.arguments import MAX_SIDE
from feedline_daemon.store.sources.options import SourceOptions

from .console import say, say_json
from .options import DATASET, WORKERS, json_flag, source_flags


def samples_per_second(stream: feedline.Stream, seconds: float) -> float:
    """From the arrival of the first batch, so that starting up is left out."""
    began, samples = None, 0
    while True:
        for batch in stream:
            now = time.monotonic()
            if began is None:
                began = now
                continue
            samples += len(batch.index)
            if now - began >= seconds:
                return samples / (now - began)


def _transform(work: str, size: int) -> list[Any]:
    if work == "train":
        return [ops.RandomResizedCrop(size), ops.RandomHorizontalFlip()]
    return [ops.Resize(min(size * 8 // 7, MAX_SIDE)), ops.CenterCrop(size)] if work == "eval" else []


@click.command(context_settings={"show_default": True})
@click.argument("path", type=DATASET)
@click.option("--seconds", type=click.FloatRange(0.1, 86400), default=10.0, help="How long to time.")
@click.option("--batch-size", type=click.IntRange(1), default=256)
@click.option(
    "--transform",
    "work",
    type=click.Choice(["train", "eval", "none"]),
    default="train",
    help="Random resized crop and flip; resize and centre crop; or the images as they are.",
)
@click.option("--size", type=click.IntRange(1, MAX_SIDE), default=224, help="The side of the crop.")
@click.option("--draft", is_flag=True, help="Decode large JPEGs at a reduced size, as draft=True does.")
@click.option("--decoders", type=WORKERS, help="Decoder processes.  [default: one a core]")
@click.option("--readers", type=WORKERS, help="Reader processes.  [default: one for 8 decoders]")
@json_flag
@source_flags
def bench(
    path: Path | str,
    seconds: float,
    batch_size: int,
    work: str,
    size: int,
    draft: bool,
    as_json: bool,
    source_options: SourceOptions,
    **workers: Any,
) -> None:
    """Say how many samples a second this machine gives on a dataset or any source."""
    with feedline.local({"data": {"path": path, **msgspec.to_builtins(source_options)}}, **workers) as feed:
        has_images = any(kind.endswith("image") for kind in feed.dataset("data").fields.values())
        transform = _transform(work if has_images else "none", size)
        stream = feed.stream(
            "data", batch_size=batch_size, shuffle=True, transform=transform, draft=draft, world_size=1
        )
        rate = samples_per_second(stream, seconds)
        report = feed.status()
    decoders = sum(worker["role"] == "decoder" for worker in report["workers"])
    if as_json:
        say_json(
            {"samples_per_second": round(rate, 1), "decoders": decoders, "bottleneck": report["bottleneck"]}
        )
        return
    steps = ", ".join(type(op).__name__ for op in transform) or "no transform"
    say(f"{rate:,.0f} samples/s on {decoders} decoders ({steps}; shuffled batches of {batch_size})")
    for line in (report["verdict"], *report["advice"]):
        say(line)
