"""What every caption format is turned into."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

# An image file's path, or what reads the image's cell when its turn comes.
ImageSource = str | Callable[[], bytes]


@dataclass(frozen=True, slots=True)
class Caption:
    text: str
    words: list[str]


@dataclass(frozen=True, slots=True)
class CaptionedImage:
    origin: str
    id: int
    path: str
    split: str
    captions: list[Caption]
    image: ImageSource

    def find_fault(self) -> str | None:
        if not any(caption.words for caption in self.captions):
            return "it has no caption" + (" with a word in it" if self.captions else "")
        texts = (part for caption in self.captions for part in (caption.text, *caption.words))
        try:
            "".join([self.path, self.split, *texts]).encode()
        except UnicodeEncodeError as error:
            return f"its text holds {error.object[error.start]!a}, which is only half of a character"
        if isinstance(self.image, str) and not os.path.exists(self.image):
            return f"{self.image} does not exist (--root says where paths start)"
        return None


def locate(root: Path, name: str, folders: Sequence[str] = ()) -> tuple[str, str]:
    """The path as it is kept, and the file: in the first of `folders` that has it, or else in the root."""
    paths = [os.path.join(folder, name).replace("\\", "/") for folder in (*folders, "")]
    path = next((path for path in paths if os.path.exists(os.path.join(root, path))), paths[0])
    return path, os.path.join(root, path)
