"""The DataLoader, decoding with torchvision.io and transforming tensors with v2."""

from dataclasses import asdict

import torch
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

from ..corpus import Corpus
from ..workloads import Workload
from . import Batches, Settings
from .loader import loader_batches


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    transform = v2.Compose([getattr(v2, type(step).__name__)(**asdict(step)) for step in workload.steps])

    def load(jpeg: bytes) -> torch.Tensor:
        image = decode_jpeg(torch.frombuffer(jpeg, dtype=torch.uint8), ImageReadMode.RGB)
        # The pixels are channels-last in memory throughout, so this makes collating a plain copy.
        return transform(image).permute(1, 2, 0)

    return loader_batches(load, workload, corpus, settings)
