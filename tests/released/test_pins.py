"""What the released commit gave, as literal digests, states and request bytes. None of it may change."""

import json

import pytest

from feedline import ops, samplers
from released import cases
from released.replay import answers_to
from support import Daemon

PINS, STATES, CONVERSATIONS = (
    json.loads((cases.FROZEN / f"{name}.json").read_text()) for name in ("digests", "states", "requests")
)


@pytest.fixture(scope="module")
def daemon():
    with Daemon({"data": cases.DATASET}, "--decoders", 2, config=cases.CONFIG) as running:
        yield running


def test_every_released_op_and_sampler_is_pinned():
    used = {type(op).__name__ for options in cases.CASES.values() for op in options["transform"]}
    assert used == set(PINS["ops"]) <= set(ops.__all__)
    assert {type(each).__name__ for each in cases.SAMPLERS.values()} == set(PINS["samplers"])
    assert set(PINS["samplers"]) <= set(samplers.__all__)


@pytest.mark.parametrize("name", cases.CASES)
def test_batches_keep_their_bytes(feed, name):
    if name in cases.OPENCV_OPS and cases.opencv_digest() != PINS["opencv"]:
        pytest.skip("this OpenCV rounds otherwise than the one that made the pins")
    assert cases.two_epochs(feed.stream("data", **cases.CASES[name])) == PINS["digests"][name]


@pytest.mark.parametrize("name", cases.ORDERS)
def test_saved_states_resume_and_are_saved_alike(feed, name):
    stream = feed.stream("data", **cases.ORDERS[name])
    stream.load_state_dict(STATES[name]["state"])
    assert stream.state_dict() == STATES[name]["state"]
    assert cases.two_epochs(stream) == STATES[name]["digest"]


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_the_bytes_of_a_released_client_get_the_same_answers(daemon, name):
    requests = map(bytes.fromhex, CONVERSATIONS[name]["requests"])
    assert list(answers_to(daemon.endpoint, requests)) == CONVERSATIONS[name]["answers"]
