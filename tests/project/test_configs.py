"""The example config and the systemd unit keep up with the daemon."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from feedline_daemon.serve import config
from feedline_daemon.serve.settings import DatasetSettings, Settings

CONFIGS = Path(__file__).parents[2] / "configs"
EXAMPLE = CONFIGS / "feedline.toml"


@pytest.fixture
def uncommented():
    return tomllib.loads(re.sub(r"^#(?=\w)", "", EXAMPLE.read_text(), flags=re.MULTILINE))


def test_the_example_loads():
    datasets, own_folder = {"train": DatasetSettings(path="/data/train")}, f"{EXAMPLE.parent}/"
    assert config.load(EXAMPLE) == Settings(datasets, group="feedline", python_path=[own_folder])


def test_the_example_names_every_key(uncommented):
    assert set(uncommented) == set(Settings.__struct_fields__)
    options = {key for given in uncommented["datasets"].values() if isinstance(given, dict) for key in given}
    assert options == set(DatasetSettings.__struct_fields__)


def test_the_example_shows_the_true_defaults(uncommented):
    shown = config.from_table(uncommented)
    for name in Settings.__struct_fields__:
        if (default := getattr(Settings(), name)) not in (None, [], {}):
            assert getattr(shown, name) == default, name


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_unit_verifies(tmp_path):
    # The program must exist. Without --recursive-errors, a misspelt key still exits with 0.
    unit = tmp_path / "feedline.service"
    unit.write_text((CONFIGS / unit.name).read_text().replace("/opt/feedline/bin/feedline", sys.executable))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr
