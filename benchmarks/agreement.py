"""Does a pretrained classifier give FOLDER's images the same classes through feedline and torchvision?"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import click
import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

import feedline
from feedline import ops

from . import BenchmarkError, machine, processes

MODEL = "timm/resnet50.a1_in1k"
_RESIZE, _CROP = 256, 224
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BATCH_SIZE = 10


@dataclass(frozen=True)
class _Verdict:
    """The top class, and its lead in probability over the next."""

    top: int
    second: int
    margin: float

    def __str__(self) -> str:
        return f"{self.top} over {self.second}, by {self.margin:.4f}"


@dataclass(frozen=True)
class _Comparison:
    path: str
    ours: _Verdict
    theirs: _Verdict
    largest_levels: float
    mean_levels: float


def _through_torchvision(file: Path) -> torch.Tensor:
    transform = transforms.Compose(
        [
            transforms.Resize(_RESIZE),
            transforms.CenterCrop(_CROP),
            transforms.ToTensor(),
            transforms.Normalize(_MEAN, _STD),
        ]
    )
    with Image.open(file) as image:
        # feedline applies EXIF orientation by default, and Pillow only when asked.
        return transform(ImageOps.exif_transpose(image).convert("RGB"))


@torch.inference_mode()
def _classify(model: torch.nn.Module, images: torch.Tensor) -> list[_Verdict]:
    chances, classes = model(images).softmax(1).topk(2)
    margins = (chances[:, 0] - chances[:, 1]).tolist()
    return [_Verdict(*pair, margin) for pair, margin in zip(classes.tolist(), margins, strict=True)]


def _compare(model: torch.nn.Module, folder: Path, dataset: Path) -> Iterator[_Comparison]:
    transform = [ops.Resize(_RESIZE), ops.CenterCrop(_CROP), ops.Normalize(_MEAN, _STD)]
    to_levels = 255 * torch.tensor(_STD).view(3, 1, 1)
    with feedline.local({"images": dataset}) as feed:
        for batch in feed.stream("images", batch_size=_BATCH_SIZE, transform=transform, world_size=1):
            ours = torch.from_numpy(batch["image"])
            theirs = torch.stack([_through_torchvision(folder / path) for path in batch["path"]])
            # Taken from the model's own inputs, so that a fault in Normalize would show too.
            levels = ((ours - theirs).abs() * to_levels).flatten(1)
            yield from map(
                _Comparison,
                batch["path"],
                _classify(model, ours),
                _classify(model, theirs),
                levels.amax(1).tolist(),
                levels.mean(1).tolist(),
            )


def _report(images: list[_Comparison]) -> str:
    differing = [image for image in images if image.ours.top != image.theirs.top]
    same = len(images) - len(differing)
    versions = machine.versions() | {"timm": timm.__version__}
    shown = ", ".join(f"{name} {versions[name]}" for name in ("torch", "torchvision", "pillow", "timm"))
    lines = [
        f"- Model: {MODEL}, after Resize({_RESIZE}), CenterCrop({_CROP}) and Normalize ({shown}).",
        f"- Same top-1 class: **{same:,} of {len(images):,}** ({same / len(images):.1%}).",
        f"- Pixel difference, in levels of 255: {max(image.largest_levels for image in images):.2f} at most, "
        f"and {mean(image.mean_levels for image in images):.3f} on average.",
        "- Margin in probability between torchvision's two top classes: "
        f"{median(image.theirs.margin for image in images):.4f} for the median image.",
    ]
    if differing:
        lines.append("\n| Disagreement | torchvision's classes and margin | feedline's |\n|---|---|---|")
        lines += [f"| {image.path} | {image.theirs} | {image.ours} |" for image in differing]
    return "\n".join(lines)


@click.command(context_settings={"show_default": True}, help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--deadline", type=click.FloatRange(1), default=3600, help="Seconds allowed for packing.")
def main(folder: Path, deadline: float) -> None:
    with tempfile.TemporaryDirectory(prefix="feedline-bench-") as work:
        dataset = Path(work) / "dataset"
        try:
            processes.feedline(["pack", "folder", folder, dataset], deadline)
        except BenchmarkError as error:
            raise click.ClickException(f"packing failed:\n{error}") from None
        model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
        click.echo(_report(list(_compare(model, folder, dataset))))
