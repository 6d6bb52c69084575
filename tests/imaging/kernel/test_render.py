from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import encode, make_job, noise, random_job, random_jpeg, run_job

UNTOUCHED = 0xA5


def random_batch(rng, count):
    """Jobs, their sources, and each one's bytes of output. A byte is left between outputs."""
    images = [random_jpeg(rng, 150) if i % 4 else noise(rng, 90, 150) for i in range(count)]
    jobs, sources = zip(*(random_job(rng, image, 100) for image in images), strict=True)
    batch = np.concatenate(jobs, dtype=kernel.JOB)
    lengths = 3 * batch["window_width"] * batch["window_height"]
    batch["source"], batch["out_offset"] = np.arange(count), np.cumsum(lengths + 1) - lengths - 1
    batch["index_source"] = batch["source"]
    return batch, sources, [run_job(*pair, planar=True) for pair in zip(jobs, sources, strict=True)]


def render_batch(jobs, sources, images):
    out = np.full(sum(image.size + 1 for image in images), UNTOUCHED, np.uint8)
    assert kernel.render(jobs, sources, out, planar=True).all()
    return out


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_formats(rng, planar, color, dtype):
    scale, bias = np.float32([0.017, 1.3, -0.4]), np.float32([-2.1, 0.3, 7])
    for _ in range(10):
        job = random_job(rng, noise(rng, 60, 70), 80)
        expected = run_job(*job)
        if color == "gray":
            expected = np.asarray(Image.fromarray(expected).convert("L"))[..., None]
        if dtype != "uint8":
            channels = expected.shape[2]
            expected = (expected * scale[:channels] + bias[:channels]).astype(dtype)
        result = run_job(*job, planar, color, dtype, scale=scale.tolist(), bias=bias.tolist())
        assert_array_equal(result, expected[..., ::-1] if color == "bgr" else expected)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("scale", [2.0**-26, -1e-7, 1e-6, 1 + 2.0**-11, 257, -1e38])
def test_float16_rounds_like_numpy_from_subnormal_to_infinite(scale):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    with np.errstate(over="ignore"):
        expected = (levels * np.float32(scale) + np.float32(0)).astype(np.float16)
    assert run_job(*make_job(levels), dtype="float16", scale=[scale]).tobytes() == expected.tobytes()


@pytest.mark.usefixtures("each_path")
def test_jobs_of_one_call_do_not_affect_each_other(rng):
    jobs, sources, images = random_batch(rng, 200)
    expected = b"".join(image.transpose(2, 0, 1).tobytes() + bytes([UNTOUCHED]) for image in images)
    assert render_batch(jobs, sources, images).tobytes() == expected
    assert render_batch(jobs[::-1], sources, images).tobytes() == expected


def test_all_paths_give_the_same_bytes(rng, all_paths):
    batch = random_batch(rng, 400)
    expected, *others = (render_batch(*batch) for _ in all_paths())
    for other in others:
        assert_array_equal(other, expected)


def test_threads_can_render_at_once(rng):
    batch = random_batch(rng, 50)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: render_batch(*batch).tobytes(), range(16)))) == 1


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("source", 1),
        ("source", -1),
        ("offset", -1),
        ("offset", 2**62),
        ("length", 100),
        ("length", 2**63 - 1),
        ("index_length", -1),
        ("index_length", 7),
        ("height", 17),
        ("box_x", 1),
        ("box_y", -1),
        ("box_width", 0),
        ("resized_width", 0),
        ("resized_height", 2**31 - 1),
        ("window_width", -16),
        ("window_height", 33),
        ("filter", len(kernel.FILTERS)),
        ("out_offset", -1),
        ("out_offset", 769),
    ],
)
def test_a_bad_job_fails_alone_and_writes_nothing(rng, encoded, field, value):
    pixels = noise(rng, 16, 16)
    job, data = make_job(encode(pixels) if encoded else pixels)
    jobs = job.repeat(2)
    jobs["out_offset"][1] = pixels.size
    jobs[field][0] = value
    out = np.full((2, 16, 16, 3), UNTOUCHED, np.uint8)
    assert kernel.render(jobs, [data], out, planar=False).tolist() == [False, True]
    assert (out[0] == UNTOUCHED).all()
    assert_array_equal(out[1], run_job(job, data))


@pytest.mark.parametrize("corner", [-(2**31), 2**31 - 1])
def test_a_window_far_outside_is_all_fill(rng, corner):
    job = make_job(encode(noise(rng, 16, 16)), None, (20, 20), (corner, 0, 9, 9), fill=(4, 5, 6), flip_x=1)
    assert (run_job(*job) == (4, 5, 6)).all()


def test_no_jobs_is_no_error():
    assert kernel.render(np.zeros(0, kernel.JOB), [], bytearray(), planar=True).shape == (0,)


@pytest.mark.parametrize(
    "option", [{"color": "hsv"}, {"dtype": "int8"}, {"scale": (1, 2)}, {"bias": [float("nan")]}]
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        kernel.render(np.zeros(0, kernel.JOB), [], bytearray(), planar=True, **option)


def test_wrong_buffers_raise_and_none_stays_borrowed(rng):
    job, data = make_job(noise(rng, 4, 4))
    source, out = bytearray(data), bytearray(48)
    with pytest.raises(TypeError):
        kernel.render(job, [source], bytes(48), planar=True)
    with pytest.raises(TypeError):
        kernel.render(job, [source, None], out, planar=True)
    source.clear()
    out.clear()
