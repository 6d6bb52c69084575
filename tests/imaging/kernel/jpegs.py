"""Generated images and JPEGs, and a short way to run one job, for the kernel's tests."""

from pathlib import Path

import cv2
import numpy as np
import PIL
from PIL import Image

from feedline_daemon.imaging import kernel

ROOT = Path(__file__).parents[3]
SHARED_DATA = ROOT.parent / "shared" / "data"

SAMPLINGS = {
    "444": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    "422": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    "420": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    "440": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440,
    "gray": None,
}


def noise(rng, height, width, channels=3):
    return rng.integers(0, 256, (height, width, channels), dtype=np.uint8)


def picture(rng, height, width):
    """Smooth colours, with a patch of noise and a flat one: short, long and empty blocks."""
    pixels = cv2.resize(noise(rng, 4, 4), (width, height), interpolation=cv2.INTER_CUBIC)
    x, y, w, h = random_box(rng, height, width)
    pixels[y : y + h, x : x + w] = rng.integers(0, 2, 3) * 255
    x, y, w, h = random_box(rng, height, width)
    pixels[y : y + h, x : x + w] = noise(rng, h, w)
    return pixels


def random_box(rng, height, width):
    x, y = int(rng.integers(width)), int(rng.integers(height))
    return x, y, int(rng.integers(width - x)) + 1, int(rng.integers(height - y)) + 1


def encode(pixels, sampling="444", quality=90, optimize=False, restart=0):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, int(optimize)]
    options += [cv2.IMWRITE_JPEG_RST_INTERVAL, restart]
    if sampling == "gray":
        pixels = pixels[..., 0]
    else:
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, SAMPLINGS[sampling]]
    return cv2.imencode(".jpg", pixels, options)[1].tobytes()


def random_jpeg(rng, longest_side):
    height, width = rng.integers(1, longest_side + 1, 2).tolist()
    return encode(
        picture(rng, height, width),
        sampling=rng.choice(list(SAMPLINGS)),
        quality=int(rng.integers(1, 101)),
        optimize=rng.random() < 0.5,
        restart=int(rng.choice([0, 0, 1, 3, 8])),
    )


def opencv_decode(jpeg):
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return None if pixels is None else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def resized_by_pillow(pixels, size, name):
    image, resample = Image.fromarray(pixels), Image.Resampling[name.upper()]
    if int(PIL.__version__.split(".")[0]) < 13:  # which has another order of passes
        vertical_first = image.height - size[1] > max(2 * (image.width - size[0]), 0)
        image = image.resize((image.width, size[1]) if vertical_first else (size[0], image.height), resample)
    return np.asarray(image.resize(size, resample))


def make_job(source, box=None, size=None, window=None, **fields):
    """A job and its buffer, for a JPEG or an HWC array. Boxes are (x, y, w, h), and `size` is (w, h)."""
    if isinstance(source, bytes):
        index = kernel.build_index(source)
        data, length, shape = source + index, len(source), opencv_decode(source).shape
    else:
        data, length, shape = source.tobytes(), source.size, source.shape
    box = box or (0, 0, shape[1], shape[0])
    size = size or box[2:]
    window = window or (0, 0, *size)
    job = np.zeros(1, kernel.JOB)
    job["length"], job["index_offset"], job["index_length"] = length, length, len(data) - length
    job["height"], job["width"], job["channels"] = shape
    job["box_x"], job["box_y"], job["box_width"], job["box_height"] = box
    job["resized_width"], job["resized_height"] = size
    job["window_x"], job["window_y"], job["window_width"], job["window_height"] = window
    for name, value in fields.items():
        job[name] = value
    return job, data


def random_job(rng, source, longest_side):
    height, width = (opencv_decode(source) if isinstance(source, bytes) else source).shape[:2]
    box = random_box(rng, height, width)
    size = [side if rng.random() < 0.25 else int(rng.integers(1, longest_side)) for side in box[2:]]
    corner = [int(rng.integers(-8, side // 2 + 1)) for side in size]
    window = (*corner, *rng.integers(1, longest_side, 2).tolist()) if rng.random() < 0.5 else None
    flip_x, flip_y = rng.integers(0, 2, 2)
    fill, number = rng.integers(0, 256, 3), rng.integers(len(kernel.FILTERS)) * (rng.random() < 0.7)
    return make_job(source, box, size, window, flip_x=flip_x, flip_y=flip_y, fill=fill, filter=number)


def run_job(job, data, planar=False, color="rgb", dtype="uint8", **options):
    """The job's result, always as HWC."""
    height, width, channels = job["window_height"][0], job["window_width"][0], 1 if color == "gray" else 3
    out = np.empty((channels, height, width) if planar else (height, width, channels), dtype)
    assert kernel.render(job, [data], out, planar=planar, color=color, dtype=dtype, **options).all()
    return out.transpose(1, 2, 0) if planar else out


def rendered(source, *args, **fields):
    return run_job(*make_job(source, *args, **fields))
