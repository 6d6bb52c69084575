"""Predict a clip's next frame from those before it. Your own dataset comes from `feedline pack frames`."""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import nn

import feedline
from feedline import ops, samplers

PAST_FRAMES = 3


def run(feed: feedline.Feed, epochs: int) -> None:
    train = feed.stream(
        "clips",
        batch_size=8,
        shuffle=True,
        fields=["image"],
        sampler=samplers.Windows(PAST_FRAMES + 1),
        transform=[ops.Resize((32, 32)), ops.Normalize((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))],
    )
    model = nn.Sequential(
        nn.Conv2d(3 * PAST_FRAMES, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 3, 3, padding=1)
    )
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)

    for epoch in range(epochs):
        losses = []
        for batch in map(feedline.Batch.torch, train):
            frames = batch["image"]  # [windows, frames, 3, 32, 32]; a window lies inside one clip
            loss = nn.functional.mse_loss(model(frames[:, :-1].flatten(1, 2)), frames[:, -1])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated clips")
    parser.add_argument("--epochs", type=int, default=4)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.moving_shapes) as path,
        feedline.local({"clips": path}, decoders=1) as feed,
    ):
        run(feed, arguments.epochs)
