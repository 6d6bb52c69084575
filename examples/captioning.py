"""Caption images with a recurrent network. A dataset of your own comes from `feedline pack captions`."""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import Tensor, nn

import feedline
from feedline import ops

WIDTH = 64
MAX_WORDS = 16
START = 1
PREPARE = [ops.Resize((32, 32)), ops.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))]


class Captioner(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.see = nn.Sequential(
            *(nn.Conv2d(3, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, WIDTH, 5, stride=2)),
            *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.LayerNorm(WIDTH)),
        )
        self.embed = nn.Embedding(words, WIDTH)
        self.recur = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.choose = nn.Linear(WIDTH, words)

    def forward(self, features: Tensor, tokens: Tensor) -> Tensor:
        """Scores for the word that follows each token."""
        return self.choose(self.recur(self.embed(tokens) + features[:, None])[0])

    @torch.no_grad()
    def describe(self, images: Tensor) -> Tensor:
        features, tokens = self.see(images), torch.full((len(images), 1), START)
        for _ in range(MAX_WORDS):
            tokens = torch.cat([tokens, self(features, tokens)[:, -1:].argmax(2)], 1)
        return tokens


def run(feed: feedline.Feed, epochs: int) -> None:
    dataset = feed.dataset("captions")
    # Naming a split that no record has is an error, and only some datasets have restval or val.
    listing = feed.stream("captions", batch_size=4096, fields=["split"])
    splits = {split for batch in listing for split in batch["split"]}
    training = sorted(splits & {"train", "restval"})
    train = feed.stream(
        "captions",
        batch_size=16,
        shuffle=True,
        fields=["image", "captions"],
        where={"split": training},
        transform=[*PREPARE, ops.Captions(n=2, length=MAX_WORDS)],
    )
    model = Captioner(len(dataset.vocabulary))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)

    for epoch in range(epochs):
        losses = []
        for batch in map(feedline.Batch.torch, train):
            # Each image is encoded once, for all of its captions.
            features = model.see(batch["image"]).repeat_interleave(batch["captions"].shape[1], 0)
            tokens, mask = batch["captions"].flatten(0, 1), batch["captions_mask"].flatten(0, 1)
            scores, wanted = model(features, tokens[:, :-1]), mask[:, 1:]
            loss = nn.functional.cross_entropy(scores[wanted], tokens[:, 1:][wanted])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")

    evaluation = feed.stream(
        "captions",
        batch_size=3,
        fields=["image", "id", "path", "references"],
        where={"split": ["val"] if "val" in splits else training},
        transform=PREPARE,
    )
    batch = evaluation.peek()
    for row, tokens in enumerate(model.describe(batch.torch()["image"]).numpy()):
        print(f"image {batch['id'][row]} ({batch['path'][row]}): {dataset.sentence(tokens)}")
        print("  references: " + " | ".join(batch["references"][row]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.captioned_shapes) as path,
        feedline.local({"captions": path}, decoders=1) as feed,
    ):
        run(feed, arguments.epochs)
