"""With roles, an image and its target still go from their JPEGs to the result in one pass of the kernel."""

import numpy as np
import pytest

from feedline import ops
from feedline_daemon import run_transform
from feedline_daemon.imaging import kernel
from feedline_daemon.transform.render import renderer
from imaging.pictures import encoded

FILL = {"fill": {"image": 114, "mask": 255}}
FLIP = ops.RandomHorizontalFlip()
CHAINS = {
    "scale jitter": [ops.ScaleJitter((64, 64), (0.3, 2)), ops.FixedSizeCrop((48, 48), **FILL), FLIP],
    "segmentation": [ops.RandomResize(30, 120), FLIP, ops.PadIfSmaller(48, **FILL), ops.RandomCrop(48)],
    "zoom out": [ops.RandomZoomOut(**FILL), ops.RandomIoUCrop(), FLIP, ops.SanitizeBoundingBoxes()],
    "letterbox": [ops.RandomCrop(50), ops.Letterbox((32, 48), **FILL), ops.Normalize(0, 1)],
}


@pytest.mark.parametrize("name", CHAINS)
def test_no_pixels_are_made_between_the_jpeg_and_the_result(name, monkeypatch):
    pixels, windows = np.random.default_rng(0).integers(0, 256, (128, 192, 3), np.uint8), []
    fields = {"image": encoded(pixels[::2, ::2]), "target": encoded(pixels), "mask": pixels[::2, ::2, 0]}
    roles = {"target": "target", "mask": "mask", "boxes": "boxes"}
    render_jobs = kernel.render_jobs

    def noting(jobs, *arguments):
        windows.extend(jobs[["window_height", "window_width"]][jobs["index_length"] > 0].tolist())
        return render_jobs(jobs, *arguments)

    monkeypatch.setattr(kernel, "render_jobs", noting)
    monkeypatch.delattr(kernel, "render_pixels")
    for seed in range(8):
        windows.clear()
        made = run_transform(CHAINS[name], seed=seed, roles=roles, boxes=[[9, 9, 70, 50]], **fields)
        assert windows == [made["image"].shape[1:], made["target"].shape[1:]]


@pytest.mark.parametrize("before", [[], [ops.Resize((90, 70)), FLIP, ops.Pad(9, **FILL)]])
@pytest.mark.parametrize("name", CHAINS)
def test_colours_are_changed_only_where_a_crop_keeps_them_with_the_same_result(name, before, monkeypatch):
    image = encoded(np.random.default_rng(1).integers(0, 256, (64, 96, 3), np.uint8))
    transform, areas, jitter = [*before, ops.RandomPhotometricDistort(), *CHAINS[name]], [], kernel.jitter
    monkeypatch.setattr(kernel, "jitter", lambda rgb, changes: areas.append(rgb.size) or jitter(rgb, changes))

    def results():
        areas.clear()
        options = {"roles": {"boxes": "boxes"}, "boxes": [[9, 9, 70, 50]]}
        return [run_transform(transform, image, seed=seed, **options)["image"] for seed in range(12)]

    trimmed, area = results(), sum(areas)
    monkeypatch.setattr(renderer, "_move_crops_earlier", lambda stages: None)
    for made, expected in zip(trimmed, results(), strict=True):
        np.testing.assert_array_equal(made, expected)
    assert area < sum(areas) or name not in ("zoom out", "letterbox")
