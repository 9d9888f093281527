"""Detectors to and from model files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from crowsight.core.card import ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import find_model_file, read_arrays, read_card, rebuilding, write_arrays
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import build, is_registered


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def save_detector(
    path: Path, detector: Detector, card: ModelCard, attachments: Mapping[str, bytes] | None = None
) -> None:
    write_arrays(path, card, to_arrays(detector.state_dict()), attachments)


def load_weights(detector: Detector, path: Path) -> None:
    with rebuilding(path):
        detector.load_state_dict({name: torch.from_numpy(array) for name, array in read_arrays(path).items()})


def load_detector(path: Path) -> tuple[Detector, ModelCard]:
    """Rebuild the detector of a model file or run folder, in evaluation mode. Needs no network."""
    path = find_model_file(path)
    card = read_card(path)
    if not is_registered(card.architecture):
        raise CrowsightError(
            f"{path} holds a {card.architecture!r}, which this Crowsight cannot build. If it is a detector of your "
            "own, register its function under that name first; otherwise upgrade Crowsight."
        )
    with rebuilding(path):
        detector = build(card.architecture, Blueprint(len(card.names), len(card.bands.order), options=card.options))
    load_weights(detector, path)
    return detector.eval(), card
