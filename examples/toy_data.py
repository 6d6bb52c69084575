"""Small generated datasets, so that each example runs with no download."""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from feedline_daemon import DatasetWriter

SIDE = 32
COLOURS = {"red": (220, 40, 40), "green": (40, 200, 60), "blue": (60, 80, 230), "yellow": (230, 220, 50)}
SHAPES = ("square", "disc", "bar")


@contextlib.contextmanager
def given_or_made(dataset: Path | None, make: Callable[[Path], None]) -> Iterator[Path]:
    if dataset:
        yield dataset
        return
    with tempfile.TemporaryDirectory(prefix="feedline-example-") as folder:
        make(Path(folder, "dataset"))
        yield Path(folder, "dataset")


def _draw(image: Image.Image, shape: str, ink: int | tuple[int, ...], x: float, y: float, reach: int) -> None:
    pen, half_height = ImageDraw.Draw(image), 2 if shape == "bar" else reach
    draw = pen.ellipse if shape == "disc" else pen.rectangle
    draw((x - reach, y - half_height, x + reach, y + half_height), ink)


def _drawing(shape: str, colour: str, x: float, y: float) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE), (30, 30, 30))
    _draw(image, shape, COLOURS[colour], x, y, 7)
    return image


def _random_drawings(count: int) -> Iterator[tuple[str, str, Image.Image]]:
    rng = np.random.default_rng(0)
    for _ in range(count):
        shape, colour = str(rng.choice(SHAPES)), str(rng.choice(list(COLOURS)))
        yield shape, colour, _drawing(shape, colour, *rng.uniform(10, SIDE - 10, 2))


def shapes(out: Path) -> None:
    """A class for each colour and shape."""
    classes = [f"{colour} {shape}" for colour in COLOURS for shape in SHAPES]
    with DatasetWriter(out, classes=classes) as writer:
        for number, (shape, colour, image) in enumerate(_random_drawings(480)):
            split = "train" if number % 5 else "val"
            writer.write(image=image, label=classes.index(f"{colour} {shape}"), split=split)


def _scenes() -> Iterator[tuple[Image.Image, np.ndarray, list[int]]]:
    """Images of unequal size with up to three shapes, and for each shape its mask and class, from 1."""
    rng = np.random.default_rng(0)
    for _ in range(256):
        size = rng.integers(2 * SIDE - 8, 2 * SIDE + 17, 2)
        image, masks, labels = Image.new("RGB", tuple(size.tolist()), (30, 30, 30)), [], []
        for quarter in rng.permutation(4)[: rng.integers(1, 4)]:
            labels.append(int(rng.integers(len(SHAPES))) + 1)
            x, y = size * (np.array(divmod(quarter, 2)) + rng.uniform(0.35, 0.65, 2)) / 2
            mask = Image.new("1", image.size)
            _draw(mask, SHAPES[labels[-1] - 1], 1, x, y, rng.integers(6, 10))
            image.paste(COLOURS[str(rng.choice(list(COLOURS)))], mask=mask)
            masks.append(np.array(mask))
        yield image, np.stack(masks), labels


def boxed_shapes(out: Path) -> None:
    with DatasetWriter(out, classes=["background", *SHAPES], boxes=["boxes"]) as writer:
        for image, masks, labels in _scenes():
            boxes = np.array([Image.fromarray(mask).getbbox() for mask in masks], np.float32)
            writer.write(image=image, boxes=boxes, labels=np.array(labels))


def masked_shapes(out: Path) -> None:
    with DatasetWriter(out, classes=["background", *SHAPES], masks=["mask"]) as writer:
        for image, masks, labels in _scenes():
            writer.write(image=image, mask=(masks * np.reshape(labels, (-1, 1, 1))).max(0).astype(np.uint8))


def people(out: Path) -> None:
    """An identity is four bands of colour, seen in varying light. No test identity is trained on."""
    rng = np.random.default_rng(0)
    with DatasetWriter(out) as writer:
        for identity in range(80):
            outfit = rng.uniform(40, 215, (4, 1, 3)).repeat(SIDE // 4, axis=0)
            for shot in range(4):
                pixels = outfit + rng.normal(0, 35, 3) + rng.normal(0, 15, (SIDE, SIDE // 2, 3))
                writer.write(
                    image=pixels.clip(0, 255).astype(np.uint8),
                    label=identity,
                    path=f"{identity:03}/{shot}.png",
                    split="train" if identity < 60 else "gallery" if shot else "query",
                )


def captioned_shapes(out: Path) -> None:
    """Image files and Karpathy-split JSON, packed as real ones would be."""
    images = []
    for number, (shape, colour, image) in enumerate(_random_drawings(160)):
        image.save(out.parent / f"{number}.png")
        texts = [f"A {colour} {shape}.", f"A {colour} {shape} in the dark.", f"The {shape} is {colour}."]
        sentences = [{"raw": text} for text in texts]
        split = "train" if number % 16 else "val"
        images.append({"filename": f"{number}.png", "split": split, "sentences": sentences})
    listing = out.parent / "captions.json"
    listing.write_text(json.dumps({"images": images}))
    pack = [sys.executable, "-m", "feedline_daemon.cli", "pack", "captions"]
    subprocess.run([*pack, str(listing), str(out), "--workers", "1"], check=True)


def feature_vectors(out: Path) -> None:
    """The class shows in a few of each vector's numbers, and noise fills the rest."""
    rng = np.random.default_rng(0)
    centres = np.pad(rng.normal(0, 2, (16, 8)), [(0, 0), (0, 24)])
    with DatasetWriter(out) as writer:
        for label in np.arange(512) % len(centres):
            vector = 50 + 10 * rng.normal(centres[label], 1)
            writer.write(features=vector.astype(np.float32), label=label)


def moving_shapes(out: Path) -> None:
    """Clips of unequal length, in each of which one shape crosses the frame."""
    rng = np.random.default_rng(0)
    with DatasetWriter(out) as writer:
        for clip in range(24):
            shape, colour = str(rng.choice(SHAPES)), str(rng.choice(list(COLOURS)))
            track = np.linspace(*rng.uniform(4, SIDE - 4, (2, 2)), rng.integers(8, 14))
            frames = [np.asarray(_drawing(shape, colour, x, y)) for x, y in track]
            writer.write_sequence({"image": frames}, name=f"clip-{clip}")
