"""The note on a mask without a role, and giving it one in a stream."""

import json

import numpy as np
import pytest

import feedline
from feedline import StateError
from feedline_daemon import DatasetWriter
from feedline_daemon.inspection.summary import summarise
from feedline_daemon.store.opening import open_store
from support import encoded, picture

IDS = np.array([[0, 2], [15, 255]], np.uint8).repeat(24, 0).repeat(32, 1)
ON_WHITE = np.pad(picture(0, 16, 16), ((99, 99), (99, 99), (0, 0)), constant_values=255)
MASKS = {
    "seg": encoded(IDS, ".png"),
    "raw": IDS,
    "wide": encoded(IDS.astype(np.uint16) * 200, ".png"),
    "coloured": encoded(np.dstack([IDS, IDS[::-1], IDS]), ".png"),
}
PICTURES = {
    "image": encoded(picture(0)),
    "photo": encoded(picture(1), ".png"),
    "gray": encoded(picture(2)[..., 0], ".png"),
    "dim": encoded(picture(3)[..., 0] // 4, ".png"),
    "on_white": encoded(ON_WHITE, ".png"),
    "blank": encoded(IDS * 0, ".png"),
}


def write(path, record):
    with DatasetWriter(path, images=list(record)) as writer:
        for _ in range(2):
            writer.write(record)
    return path


def test_only_masks_beside_an_image_get_a_note(tmp_path):
    notes = summarise(open_store(write(tmp_path / "all", PICTURES | MASKS)))["notes"]
    assert [note.split("'")[1] for note in notes] == list(MASKS)
    assert not summarise(open_store(write(tmp_path / "alone", {"seg": IDS})))["notes"]


def test_a_role_ends_the_note_and_belongs_to_the_saved_state(tmp_path, caplog):
    path = write(tmp_path / "data", {"image": PICTURES["image"], "seg": MASKS["seg"]})
    with feedline.local({"data": path}, decoders=1) as feed:
        feed.stream("data", batch_size=1, fields=["image"]).peek()
        declared = feed.stream("data", batch_size=1, roles={"seg": "mask"})
        assert np.array_equal(next(iter(declared))["seg"][0], IDS)
        assert "looks like a mask" not in caplog.text
        state = json.loads(json.dumps(declared.state_dict()))
        plain = feed.stream("data", batch_size=1)
        with pytest.raises(StateError, match=r"roles was .*'seg'"):
            plain.load_state_dict(state)
        assert "roles={'seg': 'mask'}" in caplog.text
        resumed = feed.stream("data", batch_size=1, roles={"seg": "mask"})
        resumed.load_state_dict(state)
        assert [batch.index.tolist() for batch in resumed] == [[1]]
