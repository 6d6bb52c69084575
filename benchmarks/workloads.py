"""The work that every contestant is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RandomResizedCrop:
    size: int
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)


@dataclass(frozen=True)
class RandomHorizontalFlip:
    p: float = 0.5


# A step has the name and arguments of torchvision's transform, and so of feedline's op.
Step = RandomResizedCrop | RandomHorizontalFlip


@dataclass(frozen=True)
class Workload:
    description: str
    steps: tuple[Step, ...]
    side: int  # of the square images that come out
    dtype: str = "uint8"
    batch_size: int = 256

    def batch_shape(self, layout: str) -> tuple[int, ...]:
        sizes = {"n": self.batch_size, "c": 3, "h": self.side, "w": self.side}
        return tuple(sizes[axis] for axis in layout)


WORKLOADS = {
    "train": Workload(
        "random resized crop to 224 and flip", (RandomResizedCrop(224), RandomHorizontalFlip()), side=224
    ),
}
