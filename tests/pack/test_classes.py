import numpy as np
import pytest

import feedline
from feedline import DatasetError
from feedline_daemon import Dataset
from feedline_daemon.common.class_names import disagreement
from feedline_daemon.pack.arrays.labelled import read_arrays
from feedline_daemon.pack.classes import read_classes
from feedline_daemon.pack.folder import read_folder
from support import cli, photos, write_files


def folder_of(path, *classes):
    return write_files(path, {f"{name}/1.jpg": photos(1)[0] for name in classes})


def test_a_validation_set_that_lacks_a_class_is_pointed_out_when_packed_and_when_served(tmp_path, capfd):
    train, val = folder_of(tmp_path / "t", "ant", "bee", "cat"), folder_of(tmp_path / "v", "bee", "cat")
    assert "note" not in cli("pack", "folder", train, tmp_path / "train").stderr
    assert "'bee' has the label 0 here, and 1 in" in cli("pack", "folder", val, tmp_path / "val").stderr
    with feedline.local({name: tmp_path / name for name in ("train", "val")}, decoders=1):
        assert "--classes-from" in capfd.readouterr().err
    cli("pack", "folder", val, tmp_path / "mended", "--classes-from", tmp_path / "train")
    assert Dataset(tmp_path / "mended")[:]["label"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("others", "expected"), [("abcd", None), ("ab", None), ("acd", ("c", 2, 1)), ("wxya", None), ("", None)]
)
def test_only_related_datasets_disagree(others, expected):
    assert disagreement(list("abcd"), list(others)) == expected


def test_classes_named_by_digits_get_a_note_and_a_file_sets_their_numbers(tmp_path):
    folder = folder_of(tmp_path / "digits", *range(11))
    np.savez(tmp_path / "a.npz", x=np.zeros(11), y=np.arange(11).astype(str))
    arrays = read_arrays(tmp_path / "a.npz", data=None, labels=None, axes=None, classes=None)
    assert all("'10' has the label 2" in source.notes[-1] for source in (read_folder(folder), arrays))
    (tmp_path / "classes.txt").write_text(
        "\ufeff# digits\r\n" + " \r\n".join(map(str, range(11))) + "\r\n\r\n"
    )
    source = read_folder(folder, read_classes(tmp_path / "classes.txt"))
    values = [entry.values for entry in source.entries(range(11))]
    assert not source.notes and all(each["path"] == f"{each['label']}/1.jpg" for each in values)


@pytest.mark.parametrize(
    ("text", "message"), [(b"a\nb\na", "twice"), (b"\n", "no classes"), (b"\xe9", "UTF-8")]
)
def test_a_bad_file_of_classes_is_refused(tmp_path, text, message):
    (tmp_path / "classes.txt").write_bytes(text)
    with pytest.raises(DatasetError, match=message):
        read_classes(tmp_path / "classes.txt")
