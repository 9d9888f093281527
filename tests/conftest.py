import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from crowsight.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, which is not part of the project."""
    folder = os.environ.get("CROWSIGHT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set CROWSIGHT_DATA to the folder of real datasets")
    return Path(folder).resolve()


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process. A traceback fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
