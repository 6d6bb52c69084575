"""What the scenarios share. Each is run on both ranks, and returns what that rank saw."""

import functools
import hashlib

import torch
from torchvision import datasets, transforms

import feedline
from feedline.torch import DataLoader

RECORDS, BATCH_SIZE, STEPS, EPOCHS = 29, 4, 4, 3
CUTS = (2, STEPS, STEPS + 1)  # steps after which a run is resumed
FIELDS = {"pixel_values": "image", "labels": "label"}
AUGMENT = transforms.Compose([transforms.RandomCrop(8), transforms.ToTensor()])
SCENARIOS = {}


def scenario(**variants):
    """Registers a function, once for each name and its keyword arguments."""

    def register(function):
        SCENARIOS.update({name: functools.partial(function, **given) for name, given in variants.items()})
        return function

    return register


def photos(folder):
    """Each record has a class of its own, so its label is its index."""
    return datasets.ImageFolder(folder / "photos", AUGMENT)


@functools.cache
def feed(folder):
    return feedline.local({"photos": folder / "photos"}, decoders=1)


def stream(folder, **options):
    return feed(folder).stream("photos", batch_size=BATCH_SIZE, shuffle=True, transform=AUGMENT, **options)


def loader(folder, source="folder", batch_size=BATCH_SIZE, shuffle=True, **options):
    if source == "stream":
        return DataLoader(stream(folder, last="fill"), **options)
    if source == "path":
        return DataLoader(folder / "photos", batch_size, shuffle=shuffle, transform=AUGMENT, **options)
    if source == "weighted":
        sampler = torch.utils.data.WeightedRandomSampler(torch.ones(RECORDS), RECORDS, replacement=False)
        return DataLoader(photos(folder), batch_size, sampler=sampler, **options)
    if source == "distributed":
        dataset = photos(folder)
        sampler = torch.utils.data.DistributedSampler(dataset, shuffle=shuffle)
        return DataLoader(dataset, batch_size, sampler=sampler, **options)
    return DataLoader(photos(folder), batch_size, shuffle=shuffle, **options)


def noted(batch):
    images, labels = batch.values() if isinstance(batch, dict) else batch
    return [labels.tolist(), hashlib.sha256(images.numpy().tobytes()).hexdigest()[:12]]


def refusal(function):
    try:
        function()
    except feedline.UsageError as error:
        return str(error)
    return "it was accepted"


def with_states(make, call_set_epoch=lambda loader, epoch: None):
    """An unbroken run, and runs of new loaders that are resumed from rank 0's states."""
    whole, states, made = [], {}, make()
    for epoch in range(EPOCHS):
        call_set_epoch(made, epoch)
        for batch in made:
            whole.append(noted(batch))
            states[len(whole)] = made.state_dict()
    torch.distributed.broadcast_object_list(shared := [states])
    resumed = {cut: [] for cut in CUTS}
    for cut, seen in resumed.items():
        (made := make()).load_state_dict(shared[0][cut])
        for epoch in range(cut // STEPS, EPOCHS):
            call_set_epoch(made, epoch)
            seen += map(noted, made)
    return {"len": len(made), "whole": whole, "resumed": resumed}


@scenario(torchrun={})
def under_torchrun(folder, _):
    return with_states(lambda: loader(folder, "distributed"), lambda made, n: made.sampler.set_epoch(n))
