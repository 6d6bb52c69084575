"""Only what differs from a default is sent or compared, so a new option breaks nobody who leaves it out."""

import dataclasses
import inspect

import pytest

from feedline import Feed, UsageError, ops, samplers
from feedline.protocol.encoding import pack, unpack
from feedline.protocol.spec import Spec
from support import digests, through_json


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, {}),
        ({"shuffle": False, "seed": 0, "transform": None, "layout": "nchw"}, {}),
        ({"seed": 3, "fields": "label", "exif": False}, {"seed": 3, "fields": ["label"], "exif": False}),
        ({"sampler": samplers.PK("label", 2)}, {"sampler": {"sampler": "PK", "k": 2}}),
        ({"sampler": samplers.Windows(3)}, {"sampler": {"sampler": "Windows", "length": 3}}),
        ({"transform": ops.ColorJitter(0, 0)}, {"transform": [{"op": "ColorJitter"}]}),
        (
            {"transform": ops.Resize(None, max_size=9)},
            {"transform": [{"op": "Resize", "size": None, "max_size": 9}]},
        ),
        (
            {"transform": ops.RandomApply([ops.Pad(1, fill=0)], 0.5)},
            {"transform": [{"op": "RandomApply", "transforms": [{"op": "Pad", "padding": [1, 1, 1, 1]}]}]},
        ),
    ],
)
def test_defaults_stay_off_the_wire(options, sent):
    spec = Spec(batch_size=2, **options)
    assert unpack(pack(spec.to_wire())) == {"batch_size": 2, **sent}
    assert Spec.from_wire({"batch_size": 2, **sent}) == spec


def test_each_option_is_an_argument_of_stream():
    arguments = inspect.signature(Feed.stream).parameters.keys() - {"self", "name", "on_error", "max_errors"}
    assert arguments == {field.name for field in dataclasses.fields(Spec)}


def test_an_option_of_a_later_release_is_named():
    with pytest.raises(UsageError, match="does not know the option 'novel'; upgrade"):
        Spec.from_wire({"batch_size": 2, "novel": True})


def test_a_state_from_before_a_sampler_had_an_argument_loads(feed):
    first, second = (feed.stream("n101", batch_size=8, sampler=samplers.Pairs()) for _ in range(2))
    next(iter(first))
    state = through_json(first.state_dict())
    del state["order"]["sampler"]["share_draws"]
    second.load_state_dict(state)
    first.set_epoch(0)
    assert digests(second) == digests(first)[1:]
