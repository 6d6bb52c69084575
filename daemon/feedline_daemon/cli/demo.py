"""feedline demo."""

import tempfile
from pathlib import Path

import click
import numpy as np

import feedline
from feedline import ops

from .bench import samples_per_second
from .console import say
from .options import PATH
from .pack import pack

_SHAPES = {"circle": 48, "hexagon": 6, "square": 4, "triangle": 3}  # and their corners
_IMAGES_FOR_EACH_SHAPE = 128
_SHEET_IMAGES = 32
_TIMED_SECONDS = 3.0


def _draw_images(folder: Path) -> None:
    import cv2

    random = np.random.default_rng(0)
    for shape, corners in _SHAPES.items():
        (folder / shape).mkdir(parents=True)
        for number in range(_IMAGES_FOR_EACH_SHAPE):
            image = cv2.resize(
                random.integers(40, 216, (3, 4, 3), np.uint8), (500, 375), interpolation=cv2.INTER_CUBIC
            )
            angles = random.uniform(0, np.pi) + np.linspace(0, 2 * np.pi, corners, endpoint=False)
            outline = random.uniform(70, 130) * np.stack([np.cos(angles), np.sin(angles)], 1) + (250, 187)
            cv2.fillPoly(image, [outline.astype(np.int32)], random.integers(0, 256, 3).tolist(), cv2.LINE_AA)
            # Grain makes the files about as costly to decode as photographs.
            image = cv2.add(image, random.integers(0, 24, image.shape, np.uint8))
            (folder / shape / f"{number:03d}.jpg").write_bytes(cv2.imencode(".jpg", image)[1].tobytes())


def _stream(dataset: Path, sheet: Path) -> None:
    from feedline_daemon.inspection.contact_sheet import write_sheet

    with feedline.local({"demo": dataset}) as feed:
        classes = feed.dataset("demo").classes
        transform = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()]
        stream = feed.stream(
            "demo", batch_size=64, shuffle=True, transform=transform, layout="nhwc", world_size=1
        )
        first = stream.peek()
        rate = samples_per_second(stream, _TIMED_SECONDS)
        decoders = sum(worker["role"] == "decoder" for worker in feed.status()["workers"])
    say(f"{rate:,.0f} images/s on {decoders} decoders: random resized crop to 224 and flip")
    captions = [classes[label] for label in first["label"]] if classes else first["path"]
    write_sheet(sheet, first["image"][:_SHEET_IMAGES], captions[:_SHEET_IMAGES])
    say(f"wrote a contact sheet to {sheet}")


@click.command()
@click.argument("folder", type=PATH, required=False)
@click.option(
    "--sheet", type=PATH, default="contact-sheet.png", show_default=True, help="The picture to write."
)
def demo(folder: Path | None, sheet: Path) -> None:
    """Pack FOLDER, or generated images, into a temporary dataset; serve it, stream it, and show the rate."""
    with tempfile.TemporaryDirectory(prefix="feedline-demo-") as scratch:
        dataset = Path(scratch, "dataset")
        if folder is None:
            _draw_images(folder := Path(scratch, "images"))
        pack.main(["folder", "--on-error", "skip", "--", str(folder), str(dataset)], standalone_mode=False)
        _stream(dataset, sheet)
