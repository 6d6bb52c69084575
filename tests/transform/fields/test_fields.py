"""Ops on fields, views, and the user's own ops."""

import numpy as np
import pytest

import feedline
from feedline import UsageError, ops, samplers
from feedline_daemon import run_transform
from plan.samplers.data import LABELS, captions_of
from support import AUGMENT, digests, photos
from transform.fields import user_ops


def first(feed, transform, name="people", **options):
    return feed.stream(name, transform=transform, **{"batch_size": 12, "prefetch": 1} | options).peek()


@pytest.mark.parametrize(("n", "length"), [(1, None), (2, 2), (5, None)])
def test_captions(feed, n, length):
    batch = first(feed, [ops.Captions(n, length)], shuffle=True)
    assert batch["captions"].shape == batch["captions_mask"].shape == (12, n, (length or 3) + 2)
    for record, tokens, mask in zip(batch.index, batch["captions"], batch["captions_mask"], strict=True):
        stored = [(1, *words[:length], 2) for words in captions_of(record)]
        taken = [tuple(row[kept].tolist()) for row, kept in zip(tokens, mask, strict=True)]
        assert set(taken) <= set(stored) and not tokens[~mask].any()
        assert length or len(set(taken)) == min(n, len(stored))
        assert set(feed.dataset("people").sentence(tokens[0]).split()) == {f"w{record}"}


def test_labels_are_decoded_again(feed):
    assert feed.dataset("people").decode(first(feed, [])["label"]) == [f"c{label}" for label in LABELS[:12]]


def test_fixing_a_length(feed):
    batch = first(feed, [ops.FixLength("rows", 3, fill=-1)], fields=["rows"])
    assert batch["rows_mask"].tolist() == [[place <= n % 4 for place in range(3)] for n in range(12)]
    assert np.array_equal(batch["rows"][..., 0], np.where(batch["rows_mask"], batch.index[:, None], -1))


@pytest.mark.parametrize("shape", [(), (3,), (48, 64, 3)])
def test_whitening_images(feed, shape):
    mean, std = np.random.default_rng(0).uniform(20, 200, (2, *shape))
    expected = (first(feed, [], layout="nhwc")["image"] - mean) / std
    whitened = first(feed, [ops.Whiten(mean, std)], color="bgr")["image"]
    assert whitened.dtype == np.float32 and np.allclose(
        whitened.transpose(0, 2, 3, 1)[..., ::-1], expected, atol=1e-5
    )


def test_whitening_windows_of_rows(feed):
    batch = first(feed, [ops.Whiten([1, 2], [2, 0], "sound")], "speech", sampler=samplers.Windows(3))
    assert np.array_equal(batch["sound"], np.stack([(batch.index - 1) / 2, -batch.index - 2], 2))
    with pytest.raises(UsageError, match=r"shape \[3\] do not fit 'sound'"):
        first(feed, [ops.Whiten([1, 2, 3], field="sound")], "speech")


def test_views_are_different_augmentations_of_one_image(feed):
    batch = first(feed, AUGMENT, views=3)
    assert (batch["image"].shape, batch["label"].shape) == ((12, 3, 3, 32, 32), (12,))
    assert len({view.tobytes() for views in batch["image"] for view in views}) == 36
    assert np.array_equal(first(feed, [], views=2)["image"][:, 1], first(feed, [])["image"])


@pytest.mark.parametrize("options", [{}, {"sampler": samplers.Groups(2)}, {"views": 2}])
def test_a_users_op_changes_images_and_labels_between_other_ops(feed, options):
    if "sampler" in options:
        options = options | {"fields": ["image", "label"]}
    batch = first(feed, [AUGMENT[0], ops.Custom("invert"), ops.CenterCrop(30)], **options)
    plain = first(feed, [AUGMENT[0], ops.CenterCrop(30)], **options)
    assert list(batch) == ["image", "label", "draw", "note"] and batch["note"] == ["done"] * 12
    assert np.array_equal(batch["image"], 255 - plain["image"]) and np.array_equal(
        batch["label"], plain["label"] + 100
    )
    assert len(set(batch["draw"].tolist())) == 12


def test_a_users_op_gives_the_same_in_local_and_in_the_callers_process(served, feed):
    options = {
        "batch_size": 50,
        "seed": 2,
        "transform": [*AUGMENT, ops.Custom("invert"), ops.Normalize(0.5, 0.5)],
    }
    with feedline.local(served.paths, decoders=1, ops={"invert": user_ops.invert}) as private:
        assert digests(private.stream("people", **options)) == digests(feed.stream("people", **options))
    batch = feed.stream("people", **options).peek()
    sample = run_transform(
        options["transform"], photos(5)[4], seed=2, index=4, ops={"invert": user_ops.invert}, label=1
    )
    assert np.array_equal(sample["image"], batch["image"][4]) and (sample["draw"], sample["label"]) == (
        batch["draw"][4],
        101,
    )


def test_what_a_users_op_returns_means_the_same_however_the_batch_is_split(feed):
    batch = first(feed, [ops.Custom("shorten"), ops.FixLength("tokens", 3)], sampler=samplers.Groups(2))
    assert batch["name"] == [f"p{label}" for label in LABELS[:24:2]]
    assert batch["tokens_mask"].sum(1).tolist() == (batch.index[:, 1] % 3 + 1).tolist()
    with pytest.raises(UsageError, match="int64.*float32"):
        first(feed, [ops.Custom("waver"), ops.FixLength("rows", 2)])
    with pytest.raises(UsageError, match="(?s)same fields.*note"):
        first(feed, [ops.Custom("annotate")])  # its two parts have 6 samples each


def test_a_users_exception_reaches_the_trainer_with_its_traceback(feed):
    with pytest.raises(
        UsageError, match=r'(?s)user_ops.py", line \d+, in explode.*ZeroDivisionError.*record 7'
    ):
        first(feed, [ops.Custom("explode")], on_error="skip")
    with pytest.raises(UsageError, match="no registered op 'os.system'"):
        first(feed, [ops.Custom("os.system")])
    with pytest.raises(UsageError, match="module:function"):
        feedline.local({"data": "anywhere"}, ops={"mine": lambda sample, rng: sample})


def test_a_record_on_which_a_users_op_dies_is_a_bad_one(feed):
    batch = first(feed, [ops.Custom("crash")], on_error="skip")
    assert batch["id"].tolist() == [0, 1, 2, 0, *range(4, 12)] and not batch.valid[3]
