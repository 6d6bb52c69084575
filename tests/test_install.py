"""The product and the client, built as wheels and used away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes

import numpy

from support import ROOT, encoded, picture, write_files


def build(source, tmp_path):
    wheels = tmp_path / f"{source.name}-wheel"
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", wheels, source]
    subprocess.run(command, check=True, timeout=170)
    with zipfile.ZipFile(next(wheels.iterdir())) as wheel:
        wheel.extractall(tmp_path / f"{source.name}-site")
    return tmp_path / f"{source.name}-site"


def run(site, *arguments):
    # Without `site`, no .pth file can lead back to the checkout.
    path = os.pathsep.join([str(site), os.path.dirname(numpy.__path__[0])])
    command = [sys.executable, "-S", *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, cwd=site.parent, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_both_wheels_work_outside_the_checkout(tmp_path, daemon):
    ignored = shutil.ignore_patterns(".*", "*.so", "build", "*.egg-info", "tests")
    source = shutil.copytree(ROOT, tmp_path / "product", ignore=ignored)
    product, client = build(source, tmp_path), build(source / "client", tmp_path)

    write_files(tmp_path / "photos", {"a/1.jpg": encoded(picture(1))})
    assert "images/s" in run(product, "-m", "feedline_daemon.cli", "demo", tmp_path / "photos")
    assert (tmp_path / "contact-sheet.png").read_bytes().startswith(b"\x89PNG")

    metadata = message_from_bytes(next(client.glob("*.dist-info/METADATA")).read_bytes())
    assert {need.split(">")[0] for need in metadata.get_all("Requires-Dist")} == {"msgpack", "numpy", "pyzmq"}
    program = (
        f"import feedline; print(len(list(feedline.connect({daemon.endpoint!r}).stream('n9', batch_size=4))))"
    )
    assert run(client, "-c", program) == "3\n" and not (client / "feedline_daemon").exists()
