"""Generated pictures, and a short way to run a transform on them."""

import io

import numpy as np
from PIL import ExifTags, Image

from feedline_daemon.common import raw_image
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging.decode import check_image
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.transform.pipeline import Pipeline
from feedline_daemon.transform.render.renderer import Renderer


def picture(height, width, seed=0):
    """Smooth colour with grain, so that a shift of one pixel shows."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(30, 226, (5, 5, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))
    return (smooth + rng.integers(-30, 30, smooth.shape)).astype(np.uint8)


def encoded(pixels, kind="JPEG", orientation=None, **options):
    if kind == "raw":
        return raw_image.encode(pixels)
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def plan(ops, cells, indexes=None, keys=None, layout="nhwc", **options):
    """`indexes` defaults to what packing would store."""
    indexes = [check_image(cell) for cell in cells] if indexes is None else indexes
    parts = [part for pair in zip(cells, indexes, strict=True) for part in pair]
    lengths = np.array([len(part) for part in parts], np.int64)
    spans = np.stack([lengths.cumsum() - lengths, lengths], axis=1).reshape(-1, 4)
    keys = derive(7, np.arange(len(cells))) if keys is None else keys
    defaults = {"planar": layout == "nchw", "exif": True, "max_pixels": DEFAULT_MAX_PIXELS}
    pipeline = Pipeline(ops, **defaults | options)
    return Renderer.of(pipeline, np.frombuffer(b"".join(parts), np.uint8), spans, keys), pipeline.dtype


def run(ops, cells, indexes=None, keys=None, **options):
    pending, dtype = plan(ops, cells, indexes, keys, **options)
    out = np.empty((len(cells), *pending.row_shape(0)), dtype)
    pending.write(out)
    assert pending.failed == {}
    return out


def run_one(ops, pixels, **options):
    return run(ops, [raw_image.encode(pixels)], **options)[0]


def difference(ours, theirs):
    assert ours.shape == np.asarray(theirs).shape
    return np.abs(ours.astype(np.float64) - np.asarray(theirs))
