"""Builds the C extensions. Everything else about the package is in pyproject.toml."""

import sysconfig
from glob import glob

from setuptools import Extension, setup

NATIVE = "daemon/feedline_daemon/imaging/native"
READING = "daemon/feedline_daemon/store/io/native"
# One wheel serves Python 3.11 and later, except the free-threaded builds, which have no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def extension(name: str, sources: str, headers: str = "") -> Extension:
    return Extension(
        f"feedline_daemon.{name}",
        sources=sorted(glob(sources)),
        depends=sorted(glob(headers)),
        # A fused multiply-add rounds once, so float output would differ between machines.
        extra_compile_args=["-std=c11", "-O3", "-ffp-contract=off", "-fvisibility=hidden"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )


setup(
    ext_modules=[
        extension("imaging._kernel", f"{NATIVE}/*.c", f"{NATIVE}/*.h"),
        extension("store.io._stamps", "daemon/feedline_daemon/store/io/stamps.c"),
        extension("store.io._cached", f"{READING}/*.c", f"{READING}/*.h"),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
