"""Open a model, and choose what runs it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crowsight.core.card import ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import find_model_file
from crowsight.core.progress import log
from crowsight.core.settings import make_settings
from crowsight.inference.device import is_cpu, select_device
from crowsight.inference.graph_network import GraphNetwork
from crowsight.inference.model import Model
from crowsight.inference.runtime import has_fast_int8
from crowsight.inference.settings import InferenceSettings
from crowsight.inference.skipping import Skipper
from crowsight.inference.stored import StoredGraph, is_export, read_detector, read_graph

if TYPE_CHECKING:
    import torch

    from crowsight.models.detector import Detector

_WORTH_A_GPU = 20_000
"""Multiplications a pixel. With fewer, the CPU is through many frames before torch has so much as started."""


def load_model(path: str | Path, **settings: Any) -> Model:
    """Open a run folder, a model file, an exported model or Darknet weights. Takes `InferenceSettings`' fields."""
    asks_for_tiles = bool(settings.keys() & {"tile_size", "overlap"})
    chosen = make_settings(InferenceSettings, {"tiled": asks_for_tiles} | settings)
    path = find_model_file(Path(path))
    return replace(_open(path, chosen), path=path)


def _open(path: Path, chosen: InferenceSettings) -> Model:
    stored = read_graph(path, chosen.precision, prefer_int8=has_fast_int8())
    if stored and _stays_on_cpu(path, stored, chosen):
        try:
            return graph_model(stored, chosen)
        except (RuntimeError, UnicodeDecodeError) as error:  # Its message may quote the damaged bytes.
            raise CrowsightError(f"{path} is damaged: OpenVINO cannot load its network.") from error
    detector, card = read_detector(path)
    device = select_device(chosen.device)
    if device.type == "cpu":
        from crowsight.inference.trace import ExportError, trace_detector

        try:
            return graph_model(trace_detector(detector, card), chosen)
        except ExportError as error:
            log.info("%s runs in PyTorch, because it does not export to ONNX: %s", card.architecture, error)
    return live_model(detector.to(device), card, device, chosen)


def graph_model(stored: StoredGraph, settings: InferenceSettings) -> Model:
    gate = stored.fast_path.gate if settings.skip else None
    return Model(stored.card, GraphNetwork(stored), settings, Skipper(gate) if gate else None)


def live_model(
    detector: "Detector", card: ModelCard, device: "torch.device", settings: InferenceSettings | None = None
) -> Model:
    """Run a detector that lies on `device` in PyTorch, with the weights that it has at each call."""
    from crowsight.inference.torch_network import TorchNetwork

    settings = settings or InferenceSettings()
    half = device.type == "cuda" and settings.precision != "float"
    return Model(card, TorchNetwork(detector, len(card.bands.order), device, half), settings)


def _stays_on_cpu(path: Path, stored: StoredGraph, settings: InferenceSettings) -> bool:
    needs_cpu = is_export(path) or settings.precision == "int8"
    if settings.device == "auto":
        is_light = stored.fast_path.traits.multiplications < _WORTH_A_GPU
        return needs_cpu or is_light or is_cpu("auto") or not _is_registered(stored.card.architecture)
    on_cpu = is_cpu(settings.device)
    if needs_cpu and not on_cpu:
        raise CrowsightError(
            f"int8 and exported models run on the CPU. For --device {settings.device}, give the run folder "
            "and leave --precision out."
        )
    return on_cpu


def _is_registered(architecture: str) -> bool:
    from crowsight.models.registry import is_registered  # It imports torch.

    return is_registered(architecture)
