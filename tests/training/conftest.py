import subprocess
import sys

import pytest

from crowsight.formats.load import load_dataset
from crowsight.scenes.write import write_scenes


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("data") / "scenes", train=6, val=2, size=(320, 256), sides=(14, 30))


@pytest.fixture(scope="session")
def dataset(scenes):
    return load_dataset(scenes)


@pytest.fixture(scope="session")
def start_program(tmp_path_factory):
    """Start Python text in a process of its own, optionally under a launcher module."""

    def start(text, *arguments, launcher=()):
        script = tmp_path_factory.mktemp("program") / "program.py"
        script.write_text(text)
        command = [sys.executable, *launcher, script, *arguments]
        return subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)

    return start
