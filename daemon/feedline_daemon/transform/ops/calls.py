"""Running a callable at its place in a transform: on what a Compose would give it there."""

import dataclasses
import time
import traceback
from typing import Any

import numpy as np
from PIL import Image

from feedline.ops.calls import Call
from feedline.protocol.code import Code, Function
from feedline_daemon.common.hashing import derive

from ..encoded_images import EncodedImages
from ..python_images import as_pixels, converted, is_tensor
from ..python_pairs import Pair, Pairs
from ..python_targets import WrongResult
from ..render.recording import Recording, Unfit
from ..render.renderer import Renderer
from ..render.stored_images import StoredImages
from ..user_code import call_seeded
from .registry import implements


@implements(Call)
def call(op: Call, images: Recording, keys: np.ndarray) -> None:
    """Renders what is recorded so far, and goes on from the results."""
    if not (rows := [row for row in images.chosen_rows if row not in images.finished]):
        return
    before = dataclasses.replace(images.pipeline, ops=images.pipeline.ops[: images.position], color="rgb")
    before = dataclasses.replace(before, planar=op.takes != "pillow")
    pixels, failed = Renderer(images, before).each_image(), images.stored.failed
    if before.dtype == np.uint8 and before.planar:
        pixels = [
            each if row in images.finished or each is None else each.transpose(1, 2, 0)
            for row, each in enumerate(pixels)
        ]
    pairs = Pairs(images, op.takes, before.dtype) if images.annotations else None
    seeds = derive(keys, 0).tolist()
    for row in (row for row in rows if row not in failed):
        given = pixels[row]
        try:
            pixels[row], result = _run(op, given, seeds[row], images, row, pairs)
        except Unfit:
            if row not in failed:  # else its annotations did not decode when the step took them
                raise
            continue
        if pixels[row] is None:
            images.finish(row, result)
        else:
            images.samples.hold(max(0, pixels[row].nbytes - given.nbytes))
    encoded = EncodedImages.of_pixels(
        [None if row in images.finished else each for row, each in enumerate(pixels)]
    )
    stored = StoredImages(
        encoded.data,
        encoded.spans,
        images.samples.new_indexes,
        exif=False,
        max_pixels=images.pipeline.max_pixels,
    )
    stored.failed = {
        row: cause for row, cause in stored.failed.items() if row not in images.finished
    } | failed
    images.start_from(stored)
    if pairs:
        pairs.hand_back()


def _run(
    op: Call, given: np.ndarray, seed: int, images: Recording, row: int, pairs: Pairs | None
) -> tuple[np.ndarray | None, Any]:
    """The pixels that the later ops take, or else None and the transform's final result."""
    code = op.code
    assert isinstance(code, Code)

    def call() -> tuple[np.ndarray | None, Any]:
        # If this is repeated, so is the step itself, since the rest may have overwritten its result.
        pair = pairs.of(row) if pairs else None
        result = _result_of(code.function, converted(op.takes, given), pair, f"the step {op.name}", row)
        pixels = _pixels_to_go_on_with(op, result, given, images, row) if given.dtype == np.uint8 else None
        if pair and pixels is not None and (obstacle := pair.obstacle_to_ops()):
            if not (op.is_last or code.rest):
                raise Unfit(f"the step {op.name} returned {obstacle}; make it the last step", row)
            pixels = None
        if pixels is None and code.rest:
            result = _result_of(code.rest, result, pair, f"a step after {op.name}", row)
        if pairs and pair:
            pairs.keep(row, pair, result, is_final=pixels is None)
        return pixels, result

    began = time.perf_counter()
    try:
        return call_seeded(call, seed, code.generators)
    except WrongResult as error:
        raise Unfit(f"in the step {op.name}, {error}", row) from None
    finally:
        images.samples.python_seconds[op.name] += time.perf_counter() - began


def _result_of(function: Function, given: Any, pair: Pair | None, step: str, row: int) -> Any:
    try:
        return function(given, pair.call) if pair else function(given)
    except WrongResult:
        raise
    except (Exception, SystemExit):
        raise Unfit(f"{step} raised an exception:\n{traceback.format_exc().rstrip()}", row) from None


def _pixels_to_go_on_with(
    op: Call, result: Any, given: np.ndarray, images: Recording, row: int
) -> np.ndarray | None:
    """None where the result is final, or the user's own later steps must take it."""
    assert isinstance(op.code, Code)
    pixels = as_pixels(result)
    has_channels = pixels is not None and pixels.shape[2] == given.shape[2]
    if has_channels and (isinstance(result, Image.Image) if op.takes == "pillow" else is_tensor(result)):
        return pixels
    if op.is_last:
        # An array keeps its axes, as it would in a Compose.
        is_array = isinstance(result, np.ndarray) and images.pipeline.planar
        return pixels if has_channels and not is_array else None
    if op.code.rest:
        return None
    if pixels is None or pixels.shape[2] > given.shape[2]:
        shape = (
            getattr(result, "mode", None)
            or f"{getattr(result, 'dtype', '')}{list(getattr(result, 'shape', ()))}"
        )
        raise Unfit(
            f"the step {op.name} returned a {type(result).__name__} ({shape}), and the ops after it need a "
            "Pillow image or uint8 pixels with no more channels than it got; "
            "return those, or make it the last step",
            row,
        )
    return pixels
