"""Classify images. A dataset of your own needs `image`, `label` and class names."""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import nn

import feedline
from feedline import ops

NORMALIZE = ops.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))


def run(feed: feedline.Feed, epochs: int) -> None:
    dataset = feed.dataset("images")
    has_splits = "split" in dataset.fields
    train = feed.stream(
        "images",
        batch_size=32,
        shuffle=True,
        where={"split": ["train"]} if has_splits else None,
        transform=[ops.RandomResizedCrop(32, scale=(0.9, 1.0)), ops.RandomHorizontalFlip(), NORMALIZE],
    )
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 5, stride=2), nn.ReLU()),
        *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, len(dataset.classes))),
    )
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)

    for epoch in range(epochs):
        losses = []
        for batch in map(feedline.Batch.torch, train):
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")

    @torch.no_grad()
    def predict(batch: feedline.Batch) -> dict[str, np.ndarray]:
        return {"guess": model(batch.torch()["image"]).argmax(1).numpy(), "label": batch["label"]}

    evaluation = feed.stream(
        "images",
        batch_size=64,
        where={"split": ["val"]} if has_splits else None,
        transform=[ops.Resize(32), ops.CenterCrop(32), NORMALIZE],
    )
    outputs, index = evaluation.collect(predict)
    accuracy = np.mean(outputs["guess"] == outputs["label"])
    print(f"accuracy {accuracy:.2f} on {len(index)} {'held-out' if has_splits else 'training'} images")
    print(f"record {index[0]} is taken for: {dataset.decode(outputs['guess'])[0]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.shapes) as path,
        feedline.local({"images": path}, decoders=1) as feed,
    ):
        run(feed, arguments.epochs)
