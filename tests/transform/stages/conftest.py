import cv2
import numpy as np
import pytest

import feedline
from feedline_daemon import DatasetWriter
from support import encoded, flip_a_bit, photos, picture, write_images


@pytest.fixture(scope="package")
def paths(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("stages"), photos(21)
    with DatasetWriter(folder / "named", classes=list("abcdefg")) as writer:
        for n, image in enumerate(images):
            weights = np.float32([n / 32, 1 - n / 32])
            writer.write(image=image, label=n % 7, weights=weights, name=f"n{n % 7}")
    write_images(folder / "damaged", images)
    for record in (0, 5, *range(16, 21)):
        flip_a_bit(folder / "damaged", images[record])
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411]
    unusual = cv2.imencode(".jpg", picture(6), sampling)[1].tobytes()
    mixed = [*images[:3], encoded(picture(3), ".png"), *images[4:6], unusual, images[7]]
    write_images(folder / "mixed", mixed, unchecked=[1])
    write_images(folder / "copies", images[:1] * 24)
    return {name: folder / name for name in ("named", "damaged", "mixed", "copies")}


@pytest.fixture(scope="package")
def private(paths):
    with feedline.local(paths, decoders=2) as feed:
        yield feed
