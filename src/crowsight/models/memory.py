"""The memory that training a detector takes, as in CroW's figure 3."""

from typing import NamedTuple

import torch

from crowsight.core.geometry import round_up
from crowsight.models.detector import Blueprint
from crowsight.models.registry import build

_BATCH = 2
"""Batch normalisation needs more than one image."""


class Footprint(NamedTuple):
    weights: int
    activations: int
    """What the backward pass needs kept of one image."""


def training_bytes(name: str, side: int, classes: int = 10) -> Footprint:
    """In float32, for a square input. Counted on shapes alone, so any size is quick and exact."""
    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        kept[id(storage)] = storage  # Views, and tensors that several layers keep, count once.
        return tensor

    with torch.device("meta"):
        detector = build(name, Blueprint(classes)).train()
        padded = round_up(side, detector.size_divisor)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            detector(torch.zeros(_BATCH, 3, padded, padded))
    for tensor in (*detector.parameters(), *detector.buffers()):
        kept.pop(id(tensor.untyped_storage()), None)
    activations = sum(storage.nbytes() for storage in kept.values()) // _BATCH
    return Footprint(sum(parameter.nbytes for parameter in detector.parameters()), activations)
