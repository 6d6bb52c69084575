"""The product and the client, built as wheels and used away from the checkout."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from email import message_from_bytes

import numpy
import setuptools

from support import ROOT, encoded, picture, write_files

# Each step of the kernel, with float output, which a compiler could round in another way.
DIGESTS = """
import hashlib, sys, feedline
from feedline import ops
transform = [ops.RandomResizedCrop(40), ops.ColorJitter(0.4, 0.4, 0.4, 0.1), ops.RandomRotation(20)]
transform += [ops.GaussianBlur(3), ops.Normalize([0.4] * 3, [0.3] * 3)]
with feedline.{} as feed:
    print(hashlib.sha256(feed.stream("n9", batch_size=9, transform=transform).peek()["image"]).hexdigest())
"""


def pip(*arguments, **options):
    command = [sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps"]
    subprocess.run(command, check=True, timeout=170, **options)


def install(wheel, site):
    """With no compiler within reach. pip also checks the wheel's tags."""
    pip("install", "--no-index", "--no-compile", "--target", site, wheel, env={"PATH": str(site)})
    shutil.rmtree(site / "bin", ignore_errors=True)
    return site


def build_product(folder):
    # CC spares the download of a compiler for an older glibc.
    environment = os.environ | {"PYTHON": sys.executable, "CC": "cc"}
    subprocess.run([ROOT / "scripts/wheel", folder], env=environment, check=True, timeout=170)
    (wheel,) = folder.iterdir()
    assert re.fullmatch(r"feedline-[^-]+-cp311-abi3-manylinux[\w.]+\.whl", wheel.name)
    return wheel


def build_client(folder):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info")
    pip("wheel", "--wheel-dir", folder, shutil.copytree(ROOT / "client", folder / "source", ignore=ignored))
    (wheel,) = folder.glob("*.whl")
    return wheel


def run(site, *arguments):
    # Without `site`, no .pth file can lead back to the checkout.
    path = os.pathsep.join([str(site), os.path.dirname(numpy.__path__[0])])
    command = [sys.executable, "-S", *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, cwd=site.parent, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_both_wheels_work_outside_the_checkout(tmp_path, daemon, datasets):
    product = install(build_product(tmp_path / "product-wheel"), tmp_path / "product")
    client = install(build_client(tmp_path / "client-wheel"), tmp_path / "client")
    libraries = [path.read_bytes() for path in product.rglob("*.so")]
    assert len(libraries) == 3 and not any(b"feedline-wheel" in library for library in libraries)

    write_files(tmp_path / "photos", {"a/1.jpg": encoded(picture(1))})
    assert "images/s" in run(product, "-m", "feedline_daemon.cli", "demo", tmp_path / "photos")
    assert (tmp_path / "contact-sheet.png").read_bytes().startswith(b"\x89PNG")

    metadata = message_from_bytes(next(client.glob("*.dist-info/METADATA")).read_bytes())
    assert {need.split(">")[0] for need in metadata.get_all("Requires-Dist")} == {"msgpack", "numpy", "pyzmq"}
    from_checkout = run(client, "-c", DIGESTS.format(f"connect({daemon.endpoint!r})"))
    assert run(product, "-c", DIGESTS.format(f"local(dict(n9={str(datasets['n9'])!r}))")) == from_checkout
    assert not (client / "feedline_daemon").exists()
    pickled = "import pickle; from feedline.ops import Pad; print(b'_feedline' in pickle.dumps(Pad(1)))"
    assert run(client, "-c", pickled) == "False\n"

    # pip removes the files that a distribution lists, whoever else lists them.
    assert not {path.name for path in product.iterdir()} & {path.name for path in client.iterdir()}
    both = shutil.copytree(client, product, dirs_exist_ok=True)
    assert run(both, "-c", "import feedline; print(feedline.__file__)") == f"{both}/feedline/__init__.py\n"


def test_a_free_threaded_python_builds_without_the_stable_abi(monkeypatch):
    given = {}
    monkeypatch.setattr(setuptools, "setup", given.update)
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", 1)
    runpy.run_path(ROOT / "setup.py")
    assert given["ext_modules"] and not given["options"]
    assert not any(module.py_limited_api or module.define_macros for module in given["ext_modules"])
    assert not any("Py_LIMITED_API" in path.read_text() for path in ROOT.glob("daemon/**/*.[ch]"))
