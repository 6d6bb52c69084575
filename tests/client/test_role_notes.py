"""What a stream says where its annotations rest on a guess, or cannot share a batch."""

import numpy as np
import pytest

import feedline
from feedline import UsageError, ops
from feedline_daemon import DatasetWriter
from support import encoded, picture

FLIP = ops.RandomHorizontalFlip()


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    path = tmp_path_factory.mktemp("notes") / "data"
    with DatasetWriter(path, images=["image", "seg"]) as writer:
        for count, depth in ((1, np.uint8), (2, np.uint16)):
            writer.write(
                image=picture(count),
                seg=encoded(np.ones((48, 64), depth), ".png"),
                joints=np.ones((1, 17, 3)),
            )
    with feedline.local({"data": path}, decoders=1) as running:
        yield running


@pytest.mark.parametrize(
    ("options", "is_noted"),
    [({"transform": FLIP}, True), ({"transform": FLIP, "keypoint_pairs": []}, False), ({}, False)],
)
def test_pairs_that_are_taken_for_cocos_get_a_note(feed, caplog, options, is_noted):
    with feed.stream("data", batch_size=1, roles={"joints": "keypoints"}, **options) as stream:
        stream.peek()
    assert ("'joints' of 'data' has 17 points" in caplog.text) == is_noted


def test_parts_whose_masks_differ_in_depth_are_named(feed):
    many = feed.dataset("data").subset([0] * 499 + [1])
    with (
        feed.stream(many, batch_size=500, roles={"seg": "mask"}) as stream,
        pytest.raises(UsageError, match="8 and 16 bits"),
    ):
        stream.peek()
