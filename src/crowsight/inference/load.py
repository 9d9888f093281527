"""Open a model, and choose what runs it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from crowsight.core.card import ModelCard
from crowsight.core.settings import make_settings
from crowsight.inference.device import select_device
from crowsight.inference.model import Model
from crowsight.inference.settings import InferenceSettings

if TYPE_CHECKING:
    import torch

    from crowsight.models.detector import Detector


def load_model(path: str | Path, **settings: Any) -> Model:
    """Open a run folder, a model file, an exported model or Darknet weights. Takes `InferenceSettings`' fields."""
    from crowsight.models.store import load_detector

    chosen = make_settings(InferenceSettings, settings)
    path = Path(path)
    detector, card = load_detector(path / "model.safetensors" if path.is_dir() else path)
    device = select_device(chosen.device)
    return Model(card, live_model(detector.to(device).eval(), card, device).network, chosen)


def live_model(detector: "Detector", card: ModelCard, device: "torch.device") -> Model:
    """Run a detector that lies on `device` in PyTorch, with the weights that it has at each call."""
    from crowsight.inference.torch_network import TorchNetwork

    return Model(card, TorchNetwork(detector, device, half=device.type == "cuda"), InferenceSettings())
