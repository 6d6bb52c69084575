"""`draft=True`: which JPEGs go from the file to their first resize at a reduced size.

How a row's moves are cut into stages depends on the other rows of its part, and its pixels must not. So a
draft is decided by the row's own moves, and its job is the same whichever stage the resize is in.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from feedline.ops.base import Op
from feedline.ops.calls import Call
from feedline.ops.chains import flattened
from feedline_daemon.imaging import kernel

from .recording import Recording, Stage
from .stored_images import StoredImages

NEEDS_FULL_SIZE = "draft=True does not apply, since a step before the resize needs the pixels at full size"

_HWC = kernel.pixel_format(planar=False)
_NOT_ANTIALIASED = kernel.FILTERS.index("plain_hamming")
_AXES = [
    ("box_y", "box_x"),
    ("box_height", "box_width"),
    ("resized_height", "resized_width"),
    ("window_y", "window_x"),
    ("window_height", "window_width"),
    ("flip_y", "flip_x"),
]


class Drafts(NamedTuple):
    rows: np.ndarray
    # [stage, row]: the passes before a draft's resize, which its job includes.
    folded: np.ndarray
    # The rows that would be drafts, but for an earlier step.
    prevented: np.ndarray


def end_drafts_at(op: Op, images: Recording) -> None:
    """A Python step for some rows renders all of its part, so no row is a draft past an op that holds one."""
    if images.floats is None and any(isinstance(each, Call) for each in flattened(op.inner)):
        images.edit(lambda row, pixels: pixels)


def plan(stored: StoredImages, stages: Sequence[Stage], jobs: Sequence[np.ndarray]) -> Drafts:
    """In each stage's `jobs`, those that become drafts are changed to start from the stored image."""
    drafts, prevented, edited = np.zeros((3, len(stored.sizes)), bool)
    folded, unresized = np.zeros((len(stages), len(drafts)), bool), stored.is_indexed.copy()
    for number, (stage, own) in enumerate(zip(stages, jobs, strict=True)):
        geometry = stage.geometry
        halved = unresized & (geometry.box_size >= 2 * geometry.resized_size).all(axis=1)
        halved &= geometry.filters != _NOT_ANTIALIASED
        unresized &= (geometry.box_size == geometry.resized_size).all(axis=1)
        edited |= stage.edited
        corner, mirrored, is_inside = _in_source(geometry.box_corner, geometry.box_size, stages[:number])
        rows = halved & is_inside & ~edited
        mirrored_window = geometry.resized_size - geometry.window_corner - geometry.size
        window = np.where(mirrored, mirrored_window, geometry.window_corner)
        own["box_y"][rows], own["box_x"][rows] = corner[rows].T
        own["window_y"][rows], own["window_x"][rows] = window[rows].T
        own["flip_y"][rows], own["flip_x"][rows] = (geometry.flips ^ mirrored)[rows].T
        own["draft"] = rows
        drafts |= rows
        prevented |= halved & ~rows
        folded[:number] |= rows
    return Drafts(drafts, folded, prevented)


def _in_source(
    corner: np.ndarray, size: np.ndarray, earlier: Sequence[Stage]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follows boxes back through crops and flips: their corners, their flips, and which hold no fill."""
    mirrored, is_inside = np.zeros_like(size, bool), np.ones(len(size), bool)
    for geometry in (stage.geometry for stage in reversed(earlier)):
        corner = geometry.window_corner + np.where(geometry.flips, geometry.size - corner - size, corner)
        is_inside &= ((corner >= 0) & (corner + size <= geometry.box_size)).all(axis=1)
        corner, mirrored = corner + geometry.box_corner, mirrored ^ geometry.flips
    return corner, mirrored, is_inside


def render_transposed(
    job: np.ndarray, sources: Sequence[kernel.Buffer], out: np.ndarray, pixel_format: kernel.PixelFormat
) -> bool:
    """For a JPEG that EXIF transposes: it is resized as it is stored, and the small result is transposed."""
    swapped, copying = job.copy(), np.zeros(1, kernel.JOB)
    for down, across in _AXES:
        swapped[down], swapped[across] = job[across], job[down]
    height, width = job["window_height"][0], job["window_width"][0]
    pixels = np.empty((width, height, 3), np.uint8)
    copying["box_height"] = copying["resized_height"] = copying["window_height"] = height
    copying["box_width"] = copying["resized_width"] = copying["window_width"] = width
    return bool(kernel.render_jobs(swapped, sources, pixels, _HWC)[0]) and kernel.render_pixels(
        copying, cv2.transpose(pixels), (0, 0), out, pixel_format
    )
