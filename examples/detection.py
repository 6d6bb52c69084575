"""Find objects: each cell of a grid names the object whose centre it holds, and gives its box.

A dataset of your own needs `image`, `boxes`, `labels` from 1, and class names, as `pack coco` gives them.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import nn

import feedline
from feedline import ops

NORMALIZE = ops.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))
STRIDE, BACKGROUND_WEIGHT = 8, 0.2


def layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def targets(batch: feedline.Batch, grid: torch.Size) -> tuple[torch.Tensor, torch.Tensor]:
    """Each cell's class, and its box in cells from its own centre."""
    labels = torch.zeros(len(batch["boxes"]), *grid, dtype=torch.int64)
    boxes = torch.zeros(*labels.shape, 4)
    for row, (own_boxes, own_labels) in enumerate(zip(batch["boxes"], batch["labels"], strict=True)):
        corners = own_boxes.reshape(-1, 2, 2) / STRIDE
        cells = corners.mean(1).long()
        x, y = cells.T
        labels[row, y, x], boxes[row, y, x] = own_labels, (corners - cells[:, None] - 0.5).flatten(1)
    return labels, boxes


def run(feed: feedline.Feed, epochs: int, preview: Path | None) -> None:
    classes = len(feed.dataset("scenes").classes)
    train = feed.stream(
        "scenes",
        batch_size=16,
        shuffle=True,
        fields=["image", "boxes", "labels"],
        collate="pad",
        transform=[
            ops.RandomPhotometricDistort(),
            ops.RandomShortestSize([48, 56, 64], max_size=80),
            ops.RandomHorizontalFlip(),
            ops.SanitizeBoundingBoxes(),
            NORMALIZE,
        ],
    )
    if preview:
        train.preview(preview)
    model = nn.Sequential(
        *(layer(3, 12, stride=2), layer(12, 24, stride=2), layer(24, 32, stride=2), layer(32, 32)),
        nn.Conv2d(32, classes + 4, 1),
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    weights = torch.tensor([BACKGROUND_WEIGHT] + [1.0] * (classes - 1))

    for epoch in range(epochs):
        losses, found = [], []
        for batch in map(feedline.Batch.torch, train):
            scores, guesses = model(batch["image"]).split([classes, 4], 1)
            labels, boxes = targets(batch, scores.shape[2:])
            errors = (guesses.permute(0, 2, 3, 1) - boxes)[labels > 0].abs()
            loss = nn.functional.cross_entropy(scores, labels, weights) + errors.sum() / max(
                errors.numel(), 1
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            found += ((scores.argmax(1) == labels)[labels > 0] & (errors < 0.5).all(1)).tolist()
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")
    print(
        f"found {np.mean(found):.2f} of the objects in the last epoch, each edge within {STRIDE // 2} pixels"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--preview", type=Path, help="draw the first batch into this PNG")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.boxed_shapes) as path,
        feedline.local({"scenes": path}, decoders=1) as feed,
    ):
        run(feed, arguments.epochs, arguments.preview)
