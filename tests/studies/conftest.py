import pytest
import torch

from crowsight.inference import load
from crowsight.inference.stored import read_detector
from crowsight.models import registry
from crowsight.models.crownet.detector import CrowNet
from crowsight.models.crownet.network import Shape
from crowsight.reports import training


@pytest.fixture
def quick(monkeypatch):
    """Spares what costs most in a run of one step, and has tests of its own: exporting, and drawing curves."""

    def open_in_torch(path, settings):
        return load.live_model(*read_detector(path), torch.device("cpu"), settings)

    def toy(blueprint):
        return CrowNet(blueprint, Shape(widths=(16, 16, 16, 16, 16), depths=(0, 1, 1, 1, 1)))

    registry.model_names()
    monkeypatch.setitem(registry._builders, "toy", toy)
    monkeypatch.setattr(load, "_open", open_in_torch)
    monkeypatch.setattr(training, "write_curves", lambda *_: None)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On such small maps, threads only wait for each other.
    yield
    torch.set_num_threads(threads)
