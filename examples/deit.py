"""Train a small vision transformer as in DeiT. A dataset of yours needs `image`, `label` and class names."""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from timm.data import Mixup, create_transform
from timm.models import VisionTransformer

import feedline
from feedline import samplers


def run(feed: feedline.Feed, side: int, epochs: int, preview: Path | None) -> None:
    dataset = feed.dataset("images")
    has_splits, classes = "split" in dataset.fields, len(dataset.classes)
    # timm's own objects. feedline reads their settings, and does the same work natively.
    transform = create_transform(
        side,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    mixing = Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=classes)
    train = feed.stream(
        "images",
        batch_size=32,
        shuffle=True,
        last="drop",
        where={"split": ["train"]} if has_splits else None,
        sampler=samplers.Repeated(3),
        transform=[transform, mixing],
    )
    print(train.explain())
    if preview:
        train.preview(preview)

    model = VisionTransformer(side, side // 4, num_classes=classes, embed_dim=32, depth=1, num_heads=2)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(train))
    for epoch in range(epochs):
        losses = []
        for batch in map(feedline.Batch.torch, train):
            # After mixing, `label` has a weight for each class.
            loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")

    @torch.no_grad()
    def is_right(batch: feedline.Batch) -> np.ndarray:
        return model(batch.torch()["image"]).argmax(1).numpy() == batch["label"]

    model.eval()
    right, _ = feed.stream(
        "images",
        batch_size=64,
        where={"split": ["val"]} if has_splits else None,
        transform=create_transform(side, interpolation="bicubic"),
    ).collect(is_right)
    print(f"accuracy {right.mean():.2f} on {len(right)} {'held-out' if has_splits else 'training'} images")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--side", type=int, default=32, help="of the images; DeiT's is 224")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--preview", type=Path, help="draw the first batch in this PNG")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.shapes) as path,
        feedline.local({"images": path}, decoders=1) as feed,
    ):
        run(feed, arguments.side, arguments.epochs, arguments.preview)
