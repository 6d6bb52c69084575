import numpy as np
import pytest

from feedline import UsageError, ops, samplers
from support import AUGMENT

SMALL = [ops.RandomResizedCrop(8), ops.Normalize(0.5, 0.5, dtype="float16")]


def first(feed, name="named", **options):
    return feed.stream(name, batch_size=8, **options).peek()


@pytest.mark.parametrize(
    ("options", "large", "small"),
    [
        ({}, (8, 2, 3, 32, 32), (8, 3, 3, 8, 8)),
        ({"layout": "nhwc", "color": "gray"}, (8, 2, 32, 32, 1), (8, 3, 8, 8, 1)),
        ({"sampler": samplers.Pairs()}, (8, 2, 2, 3, 32, 32), (8, 2, 3, 3, 8, 8)),
    ],
)
def test_each_name_takes_the_images_place_with_an_axis_of_views(private, options, large, small):
    batch = first(
        private, views={"large": [AUGMENT, [ops.Resize((32, 32))]], "small": [SMALL] * 3}, **options
    )
    assert list(batch)[:3] == ["large", "small", "label"] and "image" not in batch
    assert (batch["large"].shape, batch["large"].dtype) == (large, np.uint8)
    assert (batch["small"].shape, batch["small"].dtype) == (small, np.float16)


def test_each_view_is_its_own_transform_after_the_shared_one(private):
    def invert(image):
        return image.point(lambda level: 255 - level)

    transforms = [
        [ops.CenterCrop(16)],
        [ops.Resize((16, 16)), invert],
        [ops.CenterCrop(16), ops.RandomSolarize(0, 1)],
    ]
    for shared in ([], AUGMENT, [*AUGMENT, invert], [ops.Custom(lambda sample, _: sample)]):
        views = first(private, transform=shared, views={"all": [*transforms, transforms[0]]})["all"]
        for number, transform in enumerate([*transforms, transforms[0]]):
            assert (views[:, number] == first(private, transform=shared + transform)["image"]).all()


def test_a_view_that_ends_in_python_has_the_type_that_it_returns(private):
    crop = ops.CenterCrop(8)
    native = [crop, ops.Normalize(0, 1)]
    views = first(
        private, views={"a": [[crop, lambda image: np.float32(image).transpose(2, 0, 1) / 255], native]}
    )
    assert views["a"].dtype == np.float32 and np.allclose(views["a"][:, 0], views["a"][:, 1], atol=1e-6)
    with pytest.raises(UsageError, match=r"(?s)same fields and types.*float32.*uint8"):
        first(private, views={"a": [native, [crop, lambda image: image]]})


def test_every_view_has_draws_of_its_own_which_other_names_do_not_change(private):
    batch = first(private, "copies", views={"a": [AUGMENT] * 2, "b": [AUGMENT] * 2})
    assert len({view.tobytes() for name in "ab" for row in batch[name] for view in row}) == 32
    alone = first(private, "copies", views={"b": [AUGMENT] * 3})
    assert np.abs(alone["b"][:, :2].astype(int) - batch["b"]).max() == 0


def test_a_bad_record_spoils_all_its_views_and_no_others(private):
    views = {"a": [AUGMENT] * 2, "b": [SMALL, [*SMALL, ops.RandomHorizontalFlip()]]}
    damaged, sound = first(private, "damaged", views=views, on_error="skip"), first(private, views=views)
    for name in views:
        assert (damaged[name] == sound[name][[1, 1, 2, 3, 4, 1, 6, 7]]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": {}}, "number of views"),
        ({"views": {"a": []}}, r"\[transform\] \* 2"),
        ({"views": {"a": ops.CenterCrop(8)}}, r"\[transform\] \* 2"),
        ({"views": {1: [AUGMENT]}}, "must be text"),
        ({"views": [AUGMENT, AUGMENT]}, "maps names to transforms"),
        ({"views": {"a": [AUGMENT] * 10_000}}, "number of views"),
        ({"views": {"label": [AUGMENT]}}, "another name"),
        ({"views": {"a": [AUGMENT, [ops.CenterCrop(8)]]}}, "one size and type"),
        ({"views": {"a": [SMALL, SMALL[:1]]}}, "one size and type"),
        ({"views": {"a": AUGMENT}}, "unequal size"),
        ({"views": {"a": [[ops.MixUp()]]}}, "move MixUp to transform="),
        ({"views": {"a": [AUGMENT]}, "transform": SMALL}, "into each view"),
        ({"views": {"a": [AUGMENT]}, "transform": [lambda image: 1.0]}, "must return an RGB image"),
        ({"views": {"a": [AUGMENT]}, "transform": [ops.Whiten(0)]}, "give it one's name"),
        ({"views": {"a": [AUGMENT]}, "fields": ["label"]}, "no image field"),
        (
            {"views": {"a": [AUGMENT]}, "transform": [ops.Custom(lambda sample, _: sample | {"a": 1})]},
            "another name",
        ),
    ],
)
def test_what_cannot_be_views_is_refused(private, options, message):
    with pytest.raises(UsageError, match=message):
        first(private, **options)
