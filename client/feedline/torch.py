"""torch's DataLoader, served by feedline. docs/pytorch.md has the details."""

from ._torch.loader import DataLoader

__all__ = ["DataLoader"]
