"""Captioned thumbnails in one picture, for `Stream.preview` and `feedline inspect`.

It needs Pillow, so the client imports it only to draw.
"""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .marks import Marks, Name, colour_of
from .protocol.errors import UsageError

try:
    from PIL import Image, ImageDraw, ImageFont
except ImportError:
    raise UsageError("drawing a preview needs Pillow; run `pip install pillow`") from None

_SIDE, _LINE, _GAP, _MARGIN = 224, 16, 4, 6
_TILE_WIDTH = _SIDE + 2 * _MARGIN
_WIDTH = 8 * _TILE_WIDTH
# Small objects and their names need more room.
_MARKED_SIDE = 2 * _TILE_WIDTH - 2 * _MARGIN
_POINT_RADIUS = 3
_ALERT = (200, 0, 0)
# Pillow's own font has little beyond ASCII, so these come first where they are installed.
_FONTS, _FONT_SIZE = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf"), 12
_NO_CHARACTER = "\uffff"
_MOST_CHARACTERS = 400


@dataclass(frozen=True)
class Tile:
    """One sample. Its pictures are uint8 HWC RGB, and stand side by side at one scale."""

    pictures: Sequence[np.ndarray]
    lines: Sequence[str]
    # Written above the pictures, if any: one for each.
    titles: Sequence[str] = ()
    # Written in red, and the tile is framed.
    alert: str = ""
    # Drawn over the pictures, if any: one for each.
    marks: Sequence[Marks | None] = ()
    # The pictures show one region at several resolutions, so all are drawn at one size.
    is_one_region: bool = False


def annotated(
    tile: Tile,
    fields: Sequence[str],
    samples: Sequence[Mapping[str, Any]],
    roles: Mapping[str, str],
    classes: Sequence[str],
) -> Tile:
    """With what the sample's roles add. Each picture has its field's name, and a sample."""
    marks = [
        None if roles.get(name) == "target" else Marks.of(sample, roles, classes, picture.shape[:2])
        for name, sample, picture in zip(fields, samples, tile.pictures, strict=True)
    ]
    found = list(filter(None, marks))
    alerts = dict.fromkeys([tile.alert, *(each.alert for each in found)])
    tile = replace(
        tile,
        marks=marks,
        alert="; ".join(filter(None, alerts)),
        lines=[*tile.lines, *filter(None, [", ".join(line for each in found for line in each.lines)])],
    )
    if "target" not in map(roles.get, fields):
        return tile
    titles = [
        f"{name}, {each.shape[0]} x {each.shape[1]}" for name, each in zip(fields, tile.pictures, strict=True)
    ]
    return replace(tile, titles=titles, is_one_region=True)


def write(path: str | os.PathLike[str], tiles: Sequence[Tile], heading: Sequence[str] = ()) -> None:
    """As a PNG, unless the name is a JPEG's."""
    body = _in_rows([_drawn(tile) for tile in tiles], 0)
    sheet = _blank(max(body.width, 4 * _TILE_WIDTH * bool(heading)), body.height + _LINE * len(heading))
    sheet.paste(body, (0, _LINE * len(heading)))
    for number, line in enumerate(heading):
        _write_line(sheet, _MARGIN, _LINE * number, line)
    try:
        sheet.save(path, "JPEG" if Path(path).suffix.lower() in (".jpg", ".jpeg") else "PNG", quality=95)
    except OSError as error:
        raise UsageError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None


def _blank(width: int, height: int) -> Image.Image:
    return Image.new("RGB", (width, height), "white")


def _in_rows(parts: Sequence[Image.Image], gap: int) -> Image.Image:
    """From left to right, and on a new row where the sheet is full."""
    places, left, top, right, bottom = [], 0, 0, 0, 0
    for part in parts:
        if left and left + part.width > _WIDTH:
            left, top = 0, bottom + gap
        places.append((left, top))
        right, bottom = max(right, left + part.width), max(bottom, top + part.height)
        left += part.width + gap
    joined = _blank(right, bottom)
    for part, place in zip(parts, places, strict=True):
        joined.paste(part, place)
    return joined


def _drawn(tile: Tile) -> Image.Image:
    side, count = _MARKED_SIDE if any(tile.marks) else _SIDE, len(tile.pictures)
    longest = [max(picture.shape[:2]) for picture in tile.pictures]
    scales = [side / (own if tile.is_one_region else max(longest)) for own in longest]
    parts = zip(tile.pictures, tile.titles or [""] * count, scales, tile.marks or [None] * count, strict=True)
    pictures = _in_rows([_thumbnail(*each) for each in parts], _GAP)
    lines = [(tile.alert, _ALERT)] * bool(tile.alert) + [(line, (0, 0, 0)) for line in tile.lines]
    top = _MARGIN + pictures.height + 2
    drawn = _blank(max(pictures.width, side) + 2 * _MARGIN, top + _LINE * len(lines) + _MARGIN)
    drawn.paste(pictures, (_MARGIN, _MARGIN))
    for number, (line, colour) in enumerate(lines):
        _write_line(drawn, _MARGIN, top + _LINE * number, line, colour)
    if tile.alert:
        ImageDraw.Draw(drawn).rectangle((1, 1, drawn.width - 2, drawn.height - 2), outline=_ALERT, width=3)
    return drawn


def _thumbnail(picture: np.ndarray, title: str, scale: float, marks: Marks | None) -> Image.Image:
    height, width = (max(1, round(side * scale)) for side in picture.shape[:2])
    # Enlarged pixels stay squares, so that nothing looks smoother than it is.
    resampling = Image.Resampling.BOX if scale < 1 else Image.Resampling.NEAREST
    top = _LINE * bool(title)
    thumbnail = _blank(width, top + height)
    _write_line(thumbnail, 0, 0, title, (90, 90, 90))
    resized = Image.fromarray(picture).resize((width, height), resampling)
    thumbnail.paste(_marked(resized, marks, picture.shape) if marks else resized, (0, top))
    return thumbnail


def _marked(resized: Image.Image, marks: Marks, shape: Sequence[int]) -> Image.Image:
    """Drawn after resizing, so that lines and names are sharp. `shape` is that of the picture before."""
    names = marks.tint(pixels := np.array(resized))
    pen, size = ImageDraw.Draw(marked := Image.fromarray(pixels)), np.array(resized.size)

    def placed(points: np.ndarray) -> np.ndarray:
        return (points * size / (shape[1], shape[0])).clip(-size, 2 * size)

    for boxes in marks.boxes:
        for place in np.flatnonzero(np.isfinite(boxes).all(1) & boxes.any(1)).tolist():
            (left, top), (right, bottom) = np.sort(placed(boxes[place].reshape(2, 2)), 0).round().tolist()
            edges = left, top, max(left, right - 1), max(top, bottom - 1)
            pen.rectangle(edges, outline=colour_of(place), width=2)
            names.append(Name(left, top - _LINE, marks.label(place), colour_of(place)))
    for name in names:
        _write_name(marked, name)
    for keypoints in marks.keypoints:
        for place, number in np.argwhere(np.isfinite(keypoints).all(2) & (keypoints[..., 2] > 0)).tolist():
            centre = placed(keypoints[place, number, :2])
            # Odd points are COCO's left ones, so a flip that failed to swap them shows.
            outline = "white" if number % 2 else "black"
            pen.ellipse([*centre - _POINT_RADIUS, *centre + _POINT_RADIUS], colour_of(place), outline)
    return marked


def _write_name(image: Image.Image, name: Name) -> None:
    """On its colour, and moved into the picture where it would stick out."""
    if name.text:
        text, font = _legible(name.text, image.width // 2)
        width = font.getlength(text) + 4
        left, top = max(0, min(name.x, image.width - width)), max(0, min(name.y, image.height - _LINE))
        pen = ImageDraw.Draw(image)
        pen.rectangle((left, top, left + width, top + _LINE - 1), name.colour)
        pen.text((left + 2, top), text, "black", font)


@functools.cache
def _fonts() -> list[Any]:
    fonts = []
    for name in _FONTS:
        with contextlib.suppress(OSError, ImportError):  # no such font, or no FreeType
            fonts.append(ImageFont.truetype(name, _FONT_SIZE))
    return [*fonts, ImageFont.load_default()]


@functools.cache
def _has_glyph(font: Any, character: str) -> bool:
    if not character.isprintable() or character.isascii() or not isinstance(font, ImageFont.FreeTypeFont):
        return character.isprintable() and character.isascii()
    return bytes(font.getmask(character)) != bytes(font.getmask(_NO_CHARACTER))


def _write_line(
    image: Image.Image, left: int, top: int, text: str, colour: tuple[int, int, int] = (0, 0, 0)
) -> None:
    text, font = _legible(text, image.width - 2 * left)
    ImageDraw.Draw(image).text((left, top), text, colour, font)


def _legible(text: str, room: int) -> tuple[str, Any]:
    """Any text, and its font: what no font can draw becomes an escape, and what does not fit is cut."""
    text = text[:_MOST_CHARACTERS]
    font = max(_fonts(), key=lambda font: sum(_has_glyph(font, character) for character in text))
    text = "".join(c if _has_glyph(font, c) else c.encode("unicode_escape").decode() for c in text)
    if (length := font.getlength(text)) > room:
        text = text[: int(len(text) * room / length)]
        while text and font.getlength(f"{text}...") > room:
            text = text[:-1]
        text += "..."
    return text, font
