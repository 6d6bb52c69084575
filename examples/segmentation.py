"""Give each pixel a class. A dataset of your own needs `image` and `mask`, with 255 for pixels to ignore."""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import nn

import feedline
from feedline import ops

NORMALIZE = ops.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))
SIDE, IGNORED = 48, 255


def layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def run(feed: feedline.Feed, epochs: int, preview: Path | None) -> None:
    classes = len(feed.dataset("scenes").classes or range(IGNORED))
    train = feed.stream(
        "scenes",
        batch_size=16,
        shuffle=True,
        transform=[
            ops.RandomResize(44, 72),
            ops.RandomHorizontalFlip(),
            ops.RandomCrop(SIDE, pad_if_needed=True, fill={"mask": IGNORED}),
            NORMALIZE,
        ],
    )
    if preview:
        train.preview(preview)
    model = nn.Sequential(
        *(layer(3, 12, stride=2), layer(12, 24, stride=2), layer(24, 24), layer(24, 24, dilation=2)),
        *(nn.Conv2d(24, classes, 1), nn.Upsample(scale_factor=4, mode="bilinear")),
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)

    for epoch in range(epochs):
        losses, right, either = [], 0, 0
        for batch in map(feedline.Batch.torch, train):
            scores, mask = model(batch["image"]), batch["mask"].long()
            loss = nn.functional.cross_entropy(scores, mask, ignore_index=IGNORED)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            guess, truth = scores.max(1).indices[mask != IGNORED], mask[mask != IGNORED]
            right += int(((guess == truth) & (truth > 0)).sum())
            either += int(((guess > 0) | (truth > 0)).sum())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")
    print(f"overlap {right / max(either, 1):.2f} with the objects' pixels in the last epoch")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--preview", type=Path, help="draw the first batch into this PNG")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.masked_shapes) as path,
        feedline.local({"scenes": path}, decoders=1) as feed,
    ):
        run(feed, arguments.epochs, arguments.preview)
