"""The work that every contestant is asked to do."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from .corpus import CLASSES

GLOBAL_VIEWS, LOCAL_VIEWS = 2, 8
PAIR_SCALE = 4
# What pads a detector's images, and a segmenter's masks.
GREY, IGNORED = (123, 117, 104), 255


@dataclass(frozen=True)
class RandomResizedCrop:
    size: int
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)


@dataclass(frozen=True)
class RandomHorizontalFlip:
    p: float = 0.5


@dataclass(frozen=True)
class Resize:
    size: int


@dataclass(frozen=True)
class CenterCrop:
    size: int


@dataclass(frozen=True)
class RandomCrop:
    size: int
    padding: int


@dataclass(frozen=True)
class ColorJitter:
    brightness: float
    contrast: float
    saturation: float
    hue: float


@dataclass(frozen=True)
class RandAugment:
    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31


@dataclass(frozen=True)
class Normalize:
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


# A step has the name and arguments of torchvision's transform, and so of feedline's op.
Step = (
    RandomResizedCrop
    | RandomHorizontalFlip
    | Resize
    | CenterCrop
    | RandomCrop
    | ColorJitter
    | RandAugment
    | Normalize
)


Data = Literal["originals", "reencoded", "large", "web", "pixels", "objects", "classes", "pairs"]


@dataclass(frozen=True)
class Workload:
    description: str
    steps: tuple[Step, ...]
    side: int  # of the square images that come out
    data: Data = "originals"
    batch_size: int = 256
    # A published recipe, whose steps are the objects in `recipes`. Its batches are always NCHW.
    recipe: Literal["", "mae", "deit", "dinov2"] = ""
    # A JPEG may be decoded at 1/2, 1/4 or 1/8 of its size, where the crop stays as large as the output.
    draft: bool = False
    # A workload that makes the same demands of a loader. A peer that was tuned for it is not tuned again.
    settings_of: str = ""

    @property
    def normalize(self) -> Normalize | None:
        return next((step for step in self.steps if isinstance(step, Normalize)), None)

    @property
    def dtype(self) -> str:
        return "float32" if self.normalize or self.recipe else "uint8"

    @property
    def local_side(self) -> int:
        return self.side * 96 // 224

    def batch_shape(self, layout: str) -> tuple[int, ...]:
        sizes = {"n": self.batch_size, "c": 3, "h": self.side, "w": self.side}
        return tuple(sizes[axis] for axis in layout)

    def shapes(self, layout: str) -> list[tuple[int, ...]]:
        """Of a batch's arrays: the images, then DINOv2's local views or DeiT's soft labels."""
        rows, images = self.batch_size, self.batch_shape("nchw" if self.recipe else layout)
        if self.recipe == "dinov2":
            return [(rows, GLOBAL_VIEWS, *images[1:]), (rows, LOCAL_VIEWS, 3, *[self.local_side] * 2)]
        return [images, (rows, CLASSES)] if self.recipe == "deit" else [images]

    def complaint(self, arrays: list[Any], layout: str) -> str:
        """What is wrong with the form of a batch, if anything."""
        got = [(array.dtype.name, array.shape) for array in arrays]
        wanted = [(self.dtype, shape) for shape in self.shapes(layout)]
        return "" if got == wanted else f"got {got}, and wanted {wanted}"


@dataclass(frozen=True)
class Form:
    """Of one sample's value. Images are HWC here, and None stands for any length."""

    dtype: str
    shape: tuple[int | None, ...]

    @property
    def is_list(self) -> bool:
        return None in self.shape


@dataclass(frozen=True, kw_only=True)
class DenseWorkload(Workload):
    """Its batches have an array for each of `forms`, or a list of them where their shapes differ."""

    task: Literal["lsj", "ssd", "segmentation", "pairs"]

    @property
    def dtype(self) -> str:
        return "float32"

    @property
    def shorter_sides(self) -> tuple[int, int]:
        """The range to which segmentation resizes."""
        return self.side * 260 // 480, self.side * 1040 // 480

    @property
    def forms(self) -> dict[str, Form]:
        square = (self.side or None,) * 2
        objects = {"boxes": Form("float32", (None, 4)), "labels": Form("int64", (None,))}
        others = {
            "lsj": objects | {"masks": Form("uint8", (None, *square))},
            "ssd": objects,
            "segmentation": {"mask": Form("int64", square)},
            "pairs": {"target": Form("float32", (PAIR_SCALE * self.side,) * 2 + (3,))},
        }
        return {"image": Form("float32", (*square, 3))} | others[self.task]

    def complaint(self, arrays: list[Any], layout: str) -> str:
        counts = set()
        for (name, form), values in zip(self.forms.items(), arrays, strict=True):
            shape = form.shape
            if layout == "nchw" and name in ("image", "target"):
                shape = shape[2:] + shape[:2]
            if len(values) != self.batch_size or isinstance(values, list) != form.is_list:
                return f"got {name} as a {type(values).__name__} of {len(values)}"
            for value in values:
                fits = value.ndim == len(shape) and all(map(lambda a, b: b in (a, None), value.shape, shape))
                if value.dtype != form.dtype or not fits:
                    return f"got {name} as {value.dtype} {value.shape}, and wanted {form.dtype} {shape}"
            if name in ("boxes", "labels", "masks"):
                counts.add(tuple(map(len, values)))
        return f"the fields have unequal numbers of objects: {counts}" if len(counts) > 1 else ""


_CROP_AND_FLIP = (RandomResizedCrop(224), RandomHorizontalFlip())
_TRAIN = Workload("RandomResizedCrop(224) and flip", _CROP_AND_FLIP, 224)

WORKLOADS = {
    "train": _TRAIN,
    "normalize": Workload("RandomResizedCrop(224), flip and Normalize", (*_CROP_AND_FLIP, Normalize()), 224),
    "evaluate": Workload(
        "Resize(256) and CenterCrop(224)", (Resize(256), CenterCrop(224)), 224, settings_of="train"
    ),
    "reencoded": replace(_TRAIN, data="reencoded", settings_of="train"),
    "augment": Workload(
        "RandomResizedCrop(224), flip, ColorJitter and RandAugment",
        (*_CROP_AND_FLIP, ColorJitter(0.4, 0.4, 0.4, 0.1), RandAugment()),
        224,
    ),
    "tiny": Workload(
        "RandomCrop(32, padding=4) and flip", (RandomCrop(32, 4), RandomHorizontalFlip()), 32, "pixels"
    ),
    "large": replace(_TRAIN, data="large", batch_size=16, draft=True),
    "web": replace(_TRAIN, data="web", settings_of="train"),
    "mae": Workload("MAE: bicubic RandomResizedCrop(224), flip and Normalize", (), 224, recipe="mae"),
    "deit": Workload("DeiT: timm's RandAugment, erasing, Mixup and CutMix", (), 224, recipe="deit"),
    "dinov2": Workload(
        "DINOv2: 2 views of 224 and 8 of 96 from each image", (), 224, batch_size=64, recipe="dinov2"
    ),
    "lsj": DenseWorkload("Scale jitter to 1,024, with boxes and masks", (), 1024, "objects", 4, task="lsj"),
    "ssd": DenseWorkload("SSD: colours, zoom out and IoU crop, with boxes", (), 0, "objects", 8, task="ssd"),
    "segmentation": DenseWorkload(
        "Random resize, flip and a crop of 480, with a mask",
        (Normalize(),),
        480,
        "classes",
        8,
        task="segmentation",
    ),
    "pairs": DenseWorkload(
        "Crops of 32 and 128 from a pair, flipped and transposed", (), 32, "pairs", 16, task="pairs"
    ),
}
