"""Translators for v2's steps for detection and segmentation."""

from typing import Any

from .. import boxes, canvases, scales
from ..base import Op
from .fills import fill_of
from .geometry import resampling
from .held import Held
from .registry import ANY_FORM, Part, Untranslatable, translates, v2


@translates(v2("ScaleJitter", "geometry"), on=ANY_FORM)
def _scale_jitter(step: Any, held: Held) -> Op:
    return scales.ScaleJitter(step.target_size, step.scale_range, **resampling(step, held))


@translates(v2("RandomShortestSize", "geometry"), on=ANY_FORM)
def _random_shortest_size(step: Any, held: Held) -> Op:
    return scales.RandomShortestSize(step.min_size, step.max_size, **resampling(step, held))


@translates(v2("RandomResize", "geometry"), on=ANY_FORM)
def _random_resize(step: Any, held: Held) -> Op:
    return scales.RandomResize(step.min_size, step.max_size, **resampling(step, held))


@translates(v2("RandomZoomOut", "geometry"), on=ANY_FORM)
def _random_zoom_out(step: Any, held: Held) -> Op:
    return canvases.RandomZoomOut(fill_of(step, held), step.side_range, step.p)


@translates(v2("RandomIoUCrop", "geometry"), on=ANY_FORM)
def _random_iou_crop(step: Any, held: Held) -> Op:
    ratio = step.min_aspect_ratio, step.max_aspect_ratio
    return boxes.RandomIoUCrop(step.min_scale, step.max_scale, *ratio, step.options, step.trials)


@translates(v2("SanitizeBoundingBoxes", "misc"), on=ANY_FORM)
def _sanitize(step: Any, held: Held) -> Op:
    """Whichever fields its `labels_getter` names are among those that lose the object."""
    return boxes.SanitizeBoundingBoxes(step.min_size, getattr(step, "min_area", 1))  # older v2 has none


@translates(v2("ClampBoundingBoxes", "meta"), on=ANY_FORM)
def _clamp(step: Any, held: Held) -> Part:
    """The modes "soft" and "hard" differ only for rotated boxes."""
    return held if getattr(step, "clamping_mode", "auto") is None else boxes.ClampBoundingBoxes()


@translates(v2("SetClampingMode", "meta"), on=ANY_FORM)
def _set_clamping_mode(step: Any, held: Held) -> Held:
    """The mode None is refused earlier, since it would not reach the ops from Python either."""
    return held


@translates(v2("ConvertBoundingBoxFormat", "meta"), on=ANY_FORM)
def _convert_format(step: Any, held: Held) -> Held:
    if (name := getattr(step.format, "name", step.format).upper()) != "XYXY":
        raise Untranslatable(f"it gives {name} boxes, where ops keep XYXY")
    return held
