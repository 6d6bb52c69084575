import numpy as np
import pytest
from msgspec.structs import replace

from feedline import UsageError
from feedline.protocol import encoding
from feedline.protocol.spec import Spec
from feedline_daemon.store.schema import Schema, make_field
from feedline_daemon.transform.declared_roles import with_roles

SCHEMA = Schema(
    [
        make_field("image", "image"),
        make_field("seg", "image"),
        replace(make_field("depth", "image"), role="target"),
        make_field("frames", "image", many=True),
        make_field("label", "int"),
        make_field("labels", "int", many=True),
        make_field("tags", "int", many=True),
        make_field("bbox", "array", dtype="f4", shape=(None, 4)),
        make_field("points", "array", dtype="f4", shape=(None, 5, 3)),
    ]
)


def overlaid(**options):
    spec = Spec.from_wire(encoding.unpack(encoding.pack(Spec(batch_size=1, **options).to_wire())))
    schema = with_roles(SCHEMA, spec, "data")
    assert with_roles(schema, spec, "data") == schema
    return schema


def test_roles_overlay_the_schema():
    schema = overlaid(
        roles={"seg": "mask", "bbox": "boxes", "points": "keypoints"},
        keypoint_pairs=np.array([[4, 3], [1, 2]]),
    )
    assert {field.name: field.role for field in schema.fields if field.role} == {
        "seg": "mask",
        "depth": "target",
        "labels": "objects",
        "bbox": "boxes",
        "points": "keypoints",
    }
    assert schema.keypoint_pairs == [(1, 2), (3, 4)]
    assert overlaid(roles={"points": "keypoints"}, keypoint_pairs=[]).keypoint_pairs == []


def test_no_roles_are_not_sent():
    assert Spec(batch_size=1, roles={}).to_wire() == {"batch_size": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"roles": ["seg"]}, "must map fields to roles"),
        ({"roles": {"mask": "seg"}}, "the role of 'mask' must be one of"),
        ({"roles": {"segg": "mask"}}, "did you mean 'seg'"),
        ({"roles": {"label": "mask"}}, "'label' of 'data' is int"),
        ({"roles": {"frames": "target"}}, "one image in each record"),
        ({"roles": {"points": "boxes"}}, r"float32\[\*, 5, 3\].*\[n, 4\]"),
        ({"roles": {"bbox": "keypoints"}}, r"\[n, k, 3\]"),
        ({"roles": {"label": "objects"}}, "a value for each box"),
        ({"roles": {"depth": "mask"}}, "was stored as 'target'"),
        ({"roles": {"image": "target", "seg": "mask"}}, "give the image itself no role"),
        ({"keypoint_pairs": [(0, 1)]}, "'data' has none"),
        ({"keypoint_pairs": [0, 2, 1]}, "must list the points"),
        ({"keypoint_pairs": [(0, 1), (1, 2)]}, "each point once"),
        ({"roles": {"points": "keypoints"}, "keypoint_pairs": [(0, 5)]}, "points 0 to 4"),
    ],
)
def test_what_does_not_fit_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        overlaid(**options)
