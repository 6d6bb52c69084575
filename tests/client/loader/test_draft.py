"""`draft=True` on a loader."""

import pytest
import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

import feedline
from feedline.torch import DataLoader
from support import through_json


def test_a_loader_gives_drafts_and_keeps_its_states_apart(root):
    folder = ImageFolder(root, transforms.Compose([transforms.Resize(20), transforms.PILToTensor()]))
    draft, exact = (DataLoader(folder, 24, draft=on) for on in (True, False))
    (ours,), (theirs,) = ([images.float() for images, _ in loader] for loader in (draft, exact))
    assert 0 < torch.dist(ours, theirs, 1) / ours.numel() < 3

    assert "draft" not in exact.state_dict()
    draft.load_state_dict(through_json(draft.state_dict()))
    for saved, other in [(draft, exact), (exact, draft)]:
        with pytest.raises(feedline.StateError, match="draft="):
            other.load_state_dict(saved.state_dict())


def test_a_loader_cannot_make_drafts_of_an_exact_stream(feed):
    with pytest.raises(feedline.UsageError, match="pass draft to feed.stream"):
        DataLoader(feed.stream("copies", batch_size=4), draft=True)
    assert DataLoader(feed.stream("copies", batch_size=4, draft=True), draft=True).draft
