"""Builds the C kernel. Everything else about the package is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

NATIVE = "daemon/feedline_daemon/imaging/native"

setup(
    ext_modules=[
        Extension(
            "feedline_daemon.imaging._kernel",
            sources=sorted(glob(f"{NATIVE}/*.c")),
            depends=sorted(glob(f"{NATIVE}/*.h")),
            # A fused multiply-add rounds once, so float output would differ between machines.
            extra_compile_args=["-std=c11", "-O3", "-ffp-contract=off", "-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
