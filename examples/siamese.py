"""Learn a distance from pairs of arrays. A dataset of your own needs `label` and an array field."""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import Tensor, nn

import feedline
from feedline import ops, samplers

MARGIN = 1.0


def run(feed: feedline.Feed, field: str, epochs: int) -> None:
    sample = feed.stream("arrays", batch_size=512, shuffle=True, fields=[field]).peek()[field]
    whiten = ops.Whiten(sample.mean(0), sample.std(0), field=field)

    def pairs(seed: int) -> feedline.Stream:
        sampler = samplers.Pairs("label", positive=0.5)
        return feed.stream(
            "arrays", batch_size=64, shuffle=True, seed=seed, sampler=sampler, transform=[whiten]
        )

    model = nn.Sequential(nn.Flatten(2), nn.Linear(sample[0].size, 64), nn.ReLU(), nn.Linear(64, 8))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)

    def distances(batch: feedline.Batch) -> Tensor:
        left, right = model(batch[field]).unbind(1)  # the pair's axis follows the batch's
        return nn.functional.pairwise_distance(left, right)

    train = pairs(seed=0)
    for epoch in range(epochs):
        losses = []
        for batch in map(feedline.Batch.torch, train):
            distance = distances(batch)
            loss = torch.where(batch["same"], distance, (MARGIN - distance).relu()).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")

    @torch.no_grad()
    def is_right(batch: feedline.Batch) -> np.ndarray:
        return (distances(batch.torch()) < MARGIN / 2).numpy() == batch["same"]

    right, _ = pairs(seed=1).collect(is_right)
    print(f"accuracy {right.mean():.2f} on {len(right)} new pairs of the training records")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated vectors")
    parser.add_argument("--field", default="features")
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.feature_vectors) as path,
        feedline.local({"arrays": path}, decoders=1) as feed,
    ):
        run(feed, arguments.field, arguments.epochs)
