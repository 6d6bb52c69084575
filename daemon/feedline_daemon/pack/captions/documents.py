"""Reading a JSON file, and checking its shape."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from feedline import DatasetError

from ..text_files import read_text

Shape = TypeVar("Shape")
ImageId = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


def load(file: Path) -> Any:
    try:
        return json.loads(read_text(file, "a JSON file of captions"))
    except json.JSONDecodeError as error:
        raise DatasetError(
            f"{file}, line {error.lineno}, column {error.colno}: this is not valid JSON ({error.msg})"
        ) from None
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{file}: this JSON cannot be read ({error})") from None


def conform(file: Path, document: Any, shape: type[Shape], form: str) -> Shape:
    try:
        return msgspec.convert(document, shape, strict=False)  # ids are often written as text
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DatasetError(f"{file} is not valid {form}: {error}") from None
