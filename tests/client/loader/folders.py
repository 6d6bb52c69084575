"""An ImageFolder whose every label is its record's index, so that a batch shows what it holds."""

import json

import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

RECORDS = 23
FIXED = transforms.Compose([transforms.Resize(24), transforms.CenterCrop(20), transforms.ToTensor()])
RANDOM = transforms.Compose([transforms.RandomResizedCrop(16), transforms.PILToTensor()])


def numbered(root, transform=RANDOM):
    folder = ImageFolder(root, transform)
    folder.samples = [(path, number) for number, (path, _) in enumerate(folder.samples)]
    return folder


def labels(batches):
    return [batch[1].tolist() for batch in batches]


def flat(batches):
    return [label for batch in labels(batches) for label in batch]


def content(batches):
    return [(images.numpy().tobytes(), numbers.tolist()) for images, numbers in batches]


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def assert_alike(ours, theirs):
    """In structure and types, and in values to within 2 levels."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        assert_alike(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(ours, torch.Tensor):
        levels = 2.01 / 255 if ours.is_floating_point() else 2 * (ours.dtype == torch.uint8)
        torch.testing.assert_close(ours, theirs, atol=levels, rtol=0)
    else:
        assert ours == theirs
