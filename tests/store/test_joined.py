import numpy as np
import pytest
from msgspec.structs import replace

from feedline import DatasetError
from feedline_daemon.store.joined import JoinedStore
from feedline_daemon.store.joined_manifest import join
from feedline_daemon.store.manifest import FORMAT, Manifest
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.references import reopen
from feedline_daemon.store.schema import make_field
from support import photos, write_images

WORDS = make_field("captions", "array", dtype="i4", shape=(None,), many=True)


@pytest.mark.parametrize(
    ("field", "key", "conflict"),
    [
        (WORDS, "vocabulary", "the vocabularies differ"),
        (make_field("label", "array", dtype="f4", shape=(2,)), "classes", "cannot be renumbered"),
        (make_field("fine_label", "int"), "classes", "may count them"),
    ],
)
def test_numbers_that_would_mean_different_things_are_no_joint_field(field, key, conflict):
    one, other = (
        Manifest(FORMAT, "", 1, [field], {}, [], {}, **{key: list(names)}) for names in ("ab", "ba")
    )
    assert not join("xy", [one, one]).conflicts
    joined = join("xy", [one, other])
    assert conflict in joined.conflicts[field.name] and joined.manifest.field(field.name) is None


def test_a_label_that_names_no_class_never_becomes_another_members(tmp_path):
    stores = [open_store(write_images(tmp_path / name, photos(4))) for name in "xy"]
    for store, classes in zip(stores, ("abc", "dcba"), strict=True):
        store.manifest = replace(store.manifest, classes=list(classes))
    joined = reopen(JoinedStore("xy", stores).reference())
    label, labels, faults = joined.manifest.field("label"), np.zeros(5, np.int64), {0: "known"}
    joined.read_array(label, np.array([7, 2, 3, 4, 5]), labels, faults)
    assert labels[[1, 3, 4]].tolist() == [2, 3, 2]
    assert faults.keys() == {0, 2} and faults[0] == "known" and "no joint number" in faults[2]
    with pytest.raises(DatasetError, match=r"record 3 \(path '3.jpg'\) of 'x'"):
        joined.load_column(label)
