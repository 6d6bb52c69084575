"""What people who come from PyTorch's DataLoader try."""

import copy
import dataclasses
import inspect
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning_utilities import apply_to_collection
from torch.distributed.utils import _apply_to_tensors, _recursive_to
from torch.utils import _pytree as pytree
from torch.utils.data import default_convert
from torch.utils.data._utils.pin_memory import pin_memory

from feedline import Batch, UsageError

NUMBERS = [257, 701, 999]


@pytest.fixture
def batch():
    fields = {"image": np.ones((3, 2), np.float32), "label": np.array(NUMBERS)}
    return Batch(fields, index=np.array(NUMBERS), valid=np.ones(3, bool), epoch=0, step=0)


@pytest.mark.parametrize(
    "cast",
    [
        lambda batch: batch.to(torch.bfloat16),
        lambda batch: batch.torch(torch.bfloat16),
        lambda batch: batch.to("cpu", torch.bfloat16, non_blocking=True),
        lambda batch: batch.torch().to(dtype=torch.bfloat16),
        lambda batch: batch.to(torch.zeros(1, dtype=torch.bfloat16)),
    ],
)
def test_a_dtype_casts_floats_alone(batch, cast):
    moved = cast(batch)
    assert (moved["image"].dtype, moved.valid.dtype) == (torch.bfloat16, torch.bool)
    assert moved["label"].tolist() == moved.index.tolist() == NUMBERS


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, int])
def test_a_dtype_that_would_cut_values_is_refused(batch, dtype):
    with pytest.raises(UsageError, match="floating-point"):
        batch.to(dtype)


def test_fields_are_set_and_removed_as_in_a_dict(batch):
    other = batch.copy()
    batch["extra"] = {"weights": (np.ones(3), None), "names": np.array(["a"])}
    batch.update(image=batch["image"] * 2, scale=3)
    assert batch.pop("label").tolist() == NUMBERS and batch.pop("label", None) is None
    del batch["scale"]
    tensors = batch.to("cpu", non_blocking=True)
    assert list(tensors) == ["image", "extra"] and tensors["image"].eq(2).all() and tensors.valid.all()
    assert torch.is_tensor(tensors["extra"]["weights"][0]) and tensors["extra"]["weights"][1] is None
    other.valid = None
    assert list(other) == ["image", "label"] and other["image"].max() == 1 and batch.valid.all()
    with pytest.raises(UsageError, match="no tuple"):
        batch[0] = 1


def by_lightning(batch):
    from lightning.fabric.utilities import move_data_to_device

    return move_data_to_device(batch, "cpu")


def by_accelerate(name, *arguments, **named):
    return getattr(pytest.importorskip("accelerate.utils"), name)(*arguments, **named)


def by_trainer(batch):
    trainer = object.__new__(pytest.importorskip("transformers").Trainer)
    trainer.args, trainer.is_deepspeed_enabled = SimpleNamespace(device="cpu", past_index=-1), False
    return trainer._prepare_inputs(batch)


ALL, OF_ROWS, NONE = {"index", "valid", "epoch", "step"}, {"index", "valid"}, set()
REBUILDS = {
    "from a dict": (lambda batch: type(batch)(dict(batch)), NONE),
    "from pairs": (lambda batch: type(batch)(iter(batch.items())), NONE),
    "from keywords": (lambda batch: type(batch)(**batch), NONE),
    "from a batch": (Batch, ALL),
    "copy": (copy.copy, ALL),
    "deepcopy": (copy.deepcopy, ALL),
    "pickle": (lambda batch: pickle.loads(pickle.dumps(batch)), ALL),
    "replace": (dataclasses.replace, ALL),
    "pin_memory": (pin_memory, ALL),
    "default_convert": (default_convert, ALL),
    "pytree": (lambda batch: pytree.tree_map(torch.clone, batch), OF_ROWS),
    "pytree with paths": (lambda batch: pytree.tree_map_with_path(lambda _, leaf: leaf, batch), OF_ROWS),
    "DDP": (lambda batch: _recursive_to((batch,), torch.device("cpu"), False)[0][0], ALL),
    "FSDP": (lambda batch: _apply_to_tensors(torch.clone, batch), ALL),
    "apply_to_collection": (lambda batch: apply_to_collection(batch, torch.Tensor, torch.clone), ALL),
    "move_data_to_device": (by_lightning, ALL),
    "send_to_device": (lambda batch: by_accelerate("send_to_device", batch, "cpu", non_blocking=True), ALL),
    "recursively_apply": (lambda batch: by_accelerate("recursively_apply", torch.clone, batch), NONE),
    "Trainer": (by_trainer, NONE),
}


@pytest.mark.parametrize("way", REBUILDS)
def test_a_rebuilt_batch_keeps_what_it_can_and_invents_nothing(batch, way):
    rebuild, kept = REBUILDS[way]
    rebuilt = rebuild(batch.torch())
    assert type(rebuilt) is Batch and list(rebuilt) == list(batch) and "label" in repr(rebuilt)
    assert (lambda image, label: label.tolist())(**rebuilt) == NUMBERS
    for name in kept:
        assert np.array_equal(getattr(rebuilt, name), getattr(batch, name))
    for name in ALL - kept:
        with pytest.raises(AttributeError, match=f"rebuilt.*batch.{name}"):
            getattr(rebuilt, name)
    again = rebuild(rebuild(Batch(**rebuilt)))
    assert list(again) == list(batch) and not any(hasattr(again, name) for name in ALL)


def test_a_field_may_have_an_attributes_name(batch):
    batch["valid"] = ~batch.valid
    rebuilt = Batch(**batch)
    assert not rebuilt["valid"].any() and not hasattr(rebuilt, "valid")
    assert dataclasses.replace(batch, step=7).step == 7 and batch.torch().valid.all()


def test_pytree_maps_rows_together_and_sees_one_structure(batch):
    assert pytree.tree_map(lambda rows: rows[1:], batch).index.tolist() == NUMBERS[1:]
    assert pytree.tree_structure(batch) == pytree.tree_structure(Batch(batch, step=1))


def test_a_batch_is_not_unpacked_into_its_names(batch):
    with pytest.raises(ValueError, match=r"for batch in stream.*batch\['label'\]"):
        for _images, _labels in [batch]:
            pass
    with pytest.raises(KeyError, match="for batch in stream"):
        batch[0]
    first, second = batch.keys()
    assert [first, second] == [*batch] == list(dict(batch)) == ["image", "label"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values.bfloat16().requires_grad_(),
        lambda values: values.to(torch.float8_e4m3fn),
        lambda values: list(values.bfloat16()),
        lambda values: values.to_sparse(),
        lambda values: values.to(torch.complex64).conj(),
    ],
)
def test_collect_takes_tensors_that_numpy_cannot(feed, convert):
    stream = feed.stream("n9", batch_size=4, fields=["label"])
    outputs, index = stream.collect(lambda batch: convert(batch.torch().index.float()), progress=False)
    assert outputs.tolist() == index.tolist() == list(range(9))


def test_each_argument_of_a_dataloader_has_a_way_out(feed):
    theirs = inspect.signature(torch.utils.data.DataLoader).parameters.keys()
    for name in theirs - inspect.signature(feed.stream).parameters.keys():
        with pytest.raises(TypeError, match=f"takes no {name}=; (?!see|did)") as caught:
            feed.stream("n9", batch_size=4, **{name: True})
        assert isinstance(caught.value, UsageError)
    with pytest.raises(TypeError, match="did you mean transform="):
        feed.stream("n9", batch_size=4, transforms=[])
