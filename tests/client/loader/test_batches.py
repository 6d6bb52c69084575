"""What the loader yields, against torch's loader."""

import copy
import inspect
import io
import itertools
import logging

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import feedline
from client.loader.folders import FIXED, RANDOM, RECORDS, assert_alike, content, flat, labels, numbered
from feedline import ops
from feedline.torch import DataLoader
from support import encoded, picture, write_files


def then(function):
    return transforms.Compose([FIXED, function])


def relabelled(root, label_of):
    folder = ImageFolder(root, FIXED)
    folder.samples = [(path, label_of(label)) for path, label in folder.samples[::-2]]
    return folder


def described(samples):
    return [(type(sample), type(sample[1]), sample[0], sample[1]) for sample in samples]


def from_pillow(samples):
    return torch.from_numpy(np.stack([np.asarray(image.convert("RGB")) for image, _ in samples]))


CASES = {
    "plain": lambda root: (ImageFolder(root, FIXED), {"pin_memory": torch.cuda.is_available()}),
    "drop_last": lambda root: (ImageFolder(root, FIXED), {"drop_last": True}),
    "split": lambda root: (data.random_split(ImageFolder(root, FIXED), [0.7, 0.3])[0], {}),
    "nested": lambda root: (
        data.Subset(data.Subset(numbered(root, FIXED), range(3, 20)), torch.tensor([-1, 2, 2])),
        {},
    ),
    "empty": lambda root: (data.Subset(ImageFolder(root, FIXED), []), {}),
    "no whole batch": lambda root: (data.Subset(ImageFolder(root, FIXED), [1]), {"drop_last": True}),
    "float labels": lambda root: (relabelled(root, lambda label: label / 3), {}),
    "tensor labels": lambda root: (relabelled(root, lambda label: torch.eye(3)[label]), {}),
    "target_transform": lambda root: (ImageFolder(root, FIXED, lambda label: (label + 1, "abc"[label])), {}),
    "tuple": lambda root: (ImageFolder(root, then(lambda x: (x, x.flip(2)))), {}),
    "dict": lambda root: (ImageFolder(root, then(lambda x: {"z": [x, x[0]], "a": 3})), {}),
    "collate_fn": lambda root: (ImageFolder(root, FIXED), {"collate_fn": described}),
    "collate_fn of lists": lambda root: (
        ImageFolder(root, then(lambda x: [x, x[0]])),
        {"collate_fn": described},
    ),
    "collate_fn of Pillow": lambda root: (ImageFolder(root), {"collate_fn": from_pillow}),
}


@pytest.mark.parametrize("case", CASES)
def test_batches_are_torchs(root, case):
    torch.manual_seed(0)
    dataset, options = CASES[case](root)
    ours, theirs = DataLoader(dataset, 5, **options), data.DataLoader(dataset, 5, **options)
    assert_alike(list(ours), list(theirs))
    assert (len(ours), ours.batch_size, type(ours.sampler)) == (len(theirs), 5, type(theirs.sampler))
    assert ours.dataset is dataset


def test_it_takes_every_argument_of_torchs_in_its_place():
    ours, theirs = (
        [
            (each.name, each.kind, each.default)
            for each in inspect.signature(kind.__init__).parameters.values()
        ]
        for kind in (DataLoader, data.DataLoader)
    )
    assert ours[: len(theirs)] == theirs


def test_each_loop_reads_the_dataset_as_it_then_is(root):
    folder = ImageFolder(root)
    part = data.Subset(folder, [4, 0, 9])
    ours, theirs = DataLoader(part, 2), data.DataLoader(part, 2)
    edits = [
        lambda: setattr(part.dataset, "transform", copy.deepcopy(FIXED)),
        lambda: setattr(folder.transform.transforms[1], "size", (10, 10)),
        lambda: folder.samples.__setitem__(0, (folder.samples[20][0], 7)),
        lambda: part.indices.append(22),
        lambda: setattr(folder, "target_transform", float),
    ]
    for edit in edits:
        edit()
        assert_alike(list(ours), list(theirs))


def test_exif_is_applied_to_a_path_and_not_to_an_image_folder(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(picture(0)).save(file := io.BytesIO(), "JPEG", exif=exif)
    write_files(tmp_path, {"a/0.jpg": file.getvalue()})
    assert next(iter(DataLoader(ImageFolder(tmp_path, transforms.ToTensor()))))[0].shape == (1, 3, 48, 64)
    assert next(iter(DataLoader(tmp_path)))[0].shape == (1, 3, 64, 48)


def test_a_path_gives_lists_or_dicts(root):
    theirs = list(data.DataLoader(ImageFolder(root, FIXED), 5))
    loader = DataLoader(root, 5, transform=FIXED)
    assert_alike(list(loader), theirs)
    assert (len(loader.dataset), loader.dataset.classes) == (RECORDS, ["a", "b", "c"])
    part, fields = (
        data.Subset(loader.dataset, range(5, 10)),
        {"pixel_values": "image", "labels": "label", "at": "index"},
    )
    expected = {"pixel_values": theirs[1][0], "labels": theirs[1][1], "at": torch.arange(5, 10)}
    for collate_fn in (None, lambda samples: data.default_collate(samples)):
        assert_alike(
            list(DataLoader(part, 5, transform=FIXED, fields=fields, collate_fn=collate_fn)), [expected]
        )


def test_a_paths_transform_goes_with_its_dataset(root):
    theirs = list(data.DataLoader(ImageFolder(root, FIXED), 5))
    dataset = DataLoader(root, transform=FIXED).dataset
    assert_alike(list(DataLoader(dataset, 5)), theirs)
    loader = DataLoader(root, 5, transform=RANDOM)
    loader.dataset.transform = FIXED
    assert_alike(list(loader), theirs)


def test_an_image_folders_paths_are_its_own(root):
    folder = ImageFolder(root, FIXED)
    (batch,) = DataLoader(data.Subset(folder, [9, 2]), 2, fields=["path", "index"])
    assert_alike(batch, [[folder.samples[9][0], folder.samples[2][0]], torch.tensor([9, 2])])


def test_a_stream_keeps_its_ranks_epochs_and_state(feed):
    def opened():
        return feed.stream(
            "n101", batch_size=8, shuffle=True, transform=[ops.RandomCrop(8)], rank=1, world_size=2
        )

    loader, plain = DataLoader(opened()), opened()
    expected = [[(each["image"].tobytes(), each["label"].tolist()) for each in plain] for _ in range(2)]
    assert (len(loader), loader.batch_size) == (len(plain), 8)
    assert content(loader) == expected[0]
    assert content(itertools.islice(loader, 2)) == expected[1][:2]
    resumed = DataLoader(opened(), 8, shuffle=True)
    resumed.load_state_dict(loader.state_dict())
    assert content(resumed) == expected[1][2:]
    assert list(next(iter(DataLoader(opened(), fields={"where": "path"})))) == ["where"]
    for options in ({"batch_size": 4}, {"drop_last": True}, {"transform": FIXED}, {"sampler": [0]}):
        with pytest.raises(feedline.UsageError, match=r"to feed\.stream"):
            DataLoader(plain, **options)


def test_kept_batches_never_change(root):
    loader = DataLoader(
        numbered(root, transforms.Compose([transforms.Resize(96), transforms.ToTensor()])), 2, True
    )
    kept = [(batch, copy.deepcopy(batch)) for _ in range(2) for batch in loader]
    del loader
    assert content(batch for batch, _ in kept) == content(copied for _, copied in kept)


def test_mixing_in_the_transform_gives_soft_labels(root):
    folder = ImageFolder(root, [FIXED, v2.MixUp(num_classes=3)])
    soft = next(iter(DataLoader(folder, 8, shuffle=True)))[1]
    torch.testing.assert_close(soft.sum(1), torch.ones(8))
    folder.target_transform = abs
    with pytest.raises(feedline.UsageError, match="mix in collate_fn"):
        next(iter(DataLoader(folder, 8)))


def test_device(root):
    assert {tensor.device.type for tensor in next(iter(DataLoader(numbered(root), 4, device="meta")))} == {
        "meta"
    }


class WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


class Several(data.Subset):
    def __getitems__(self, indices):
        return []


class Endless(data.Sampler):
    def __iter__(self):
        return itertools.repeat(0)

    def __len__(self):
        return 3


REFUSED = {
    r"bypass WithPaths\.__getitem__": lambda root: DataLoader(data.Subset(WithPaths(root), [0])),
    r"bypass Several\.__getitems__": lambda root: DataLoader(Several(ImageFolder(root), [0])),
    "bypass the dataset's loader": lambda root: DataLoader(ImageFolder(root, loader=Image.open)),
    "__getitem__ of TensorDataset": lambda _: DataLoader(data.TensorDataset(torch.zeros(2))),
    "For several folders": lambda root: DataLoader(ImageFolder(root) + ImageFolder(root)),
    "transform= is for a path": lambda root: DataLoader(ImageFolder(root), transform=FIXED),
    "pass batch_size=1": lambda root: DataLoader(ImageFolder(root), batch_size=None),
    "needs a __len__": lambda root: DataLoader(ImageFolder(root), sampler=itertools.count()),
    "far past its length": lambda root: DataLoader(ImageFolder(root), sampler=Endless()),
    "batches of 1 to 2": lambda root: DataLoader(ImageFolder(root), batch_sampler=[[0], [1, 2]]),
    "index 23 is outside": lambda root: DataLoader(data.Subset(ImageFolder(root), [23])),
    "list of integers": lambda root: DataLoader(data.Subset(ImageFolder(root), [0.5])),
    "fields must be": lambda root: DataLoader(ImageFolder(root), fields="image"),
    "lable": lambda root: DataLoader(ImageFolder(root), fields={"labels": "lable"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(root, message):
    with pytest.raises(feedline.UsageError, match=message):
        next(iter(REFUSED[message](root)))


def test_a_bad_file_is_named_with_the_way_out(tmp_path):
    write_files(tmp_path, {"a/0.jpg": encoded(picture(0)), "a/1.jpg": encoded(picture(1))[:100]})
    with pytest.raises(feedline.BadRecordError, match=r"1\.jpg.*take it out of the dataset"):
        list(DataLoader(ImageFolder(tmp_path, FIXED), 2))


@pytest.mark.parametrize(("transform", "warnings"), [(FIXED, 0), (then(lambda x: x), 1)])
def test_worker_init_fn_is_reported_where_it_could_matter(root, caplog, transform, warnings):
    loader = DataLoader(numbered(root, transform), 12, num_workers=1, worker_init_fn=print)
    with caplog.at_level(logging.WARNING, "feedline"):
        assert flat(loader) == list(range(RECORDS))
        assert len(labels(loader)) == 2
    assert caplog.text.count("worker_init_fn") == warnings


def test_a_subclass_may_list_its_samples_and_have_no_root_or_classes(root):
    class Listed(ImageFolder):
        def __init__(self, folder):
            self.samples, self.loader = folder.samples[::2], folder.loader
            self.transform, self.target_transform = FIXED, None

    dataset = Listed(ImageFolder(root))
    assert_alike(list(DataLoader(dataset, 5)), list(data.DataLoader(dataset, 5)))
