"""The hardware and versions that a run's figures belong to."""

import platform
import re
from importlib import metadata
from pathlib import Path

import psutil

import feedline
from feedline_daemon.imaging import kernel

_PACKAGES = re.compile(
    r"albumentations|timm|torch|torchvision|pillow|opencv-.*|nvidia-dali-.*|ffcv|numba|numpy|lmdb|webdataset"
    r"|litdata|obstore",
    re.IGNORECASE,
)


def hardware(cores: int) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{cores} cores of {model[1] if model else 'an unnamed processor'} "
        f"({platform.machine()}, {kernel.vector_path()} kernel), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory"
    )


def versions() -> dict[str, str]:
    installed = {
        package.name.lower(): package.version for package in metadata.distributions() if package.name
    }
    relevant = {name: installed[name] for name in sorted(installed) if _PACKAGES.fullmatch(name)}
    return {"Python": platform.python_version(), "feedline": feedline.__version__, **relevant}
