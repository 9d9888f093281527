"""CrowNet behind the Detector interface."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from crowsight.models.crownet.decode import decode_level
from crowsight.models.crownet.levels import LEVELS, levels_needed
from crowsight.models.crownet.loss import detection_loss
from crowsight.models.crownet.network import BOX_CHANNELS, Network, Shape
from crowsight.models.detector import Blueprint, Detector, Targets


class CrowNet(Detector):
    """Always starts from scratch: in equal time it learns more than the slower backbones that have weights."""

    size_divisor = 32
    nms_iou = 0.5
    vote_iou = 0.6
    training_defaults: ClassVar[Mapping[str, Any]] = {
        "optimizer": "muon",
        "learning_rate": 6e-3,
        "weight_decay": 0.15,
        "average": False,
        "tile_size": 160,
    }

    def __init__(self, blueprint: Blueprint, shape: Shape) -> None:
        super().__init__()
        self.classes = blueprint.classes
        levels = blueprint.options.get("levels", 0)
        if not levels or blueprint.object_sides is not None:  # Fine-tuning on larger objects adds levels.
            levels = max(levels, levels_needed(blueprint.object_sides))
        self.levels = LEVELS[:levels]
        self.strides = tuple(level.stride for level in self.levels)
        self.network = Network(shape, blueprint.bands, blueprint.classes, self.levels)

    def options(self) -> dict[str, Any]:
        return {"levels": len(self.levels)}

    def class_rows(self) -> dict[str, Tensor]:
        cell = torch.arange(-BOX_CHANNELS, self.classes).clamp(min=-1)
        return {
            f"network.heads.{index}.conv.{name}": cell.repeat(level.split**2)
            for index, level in enumerate(self.levels)
            for name in ("weight", "bias")
        }

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        return self.network(images)

    def loss(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        return detection_loss(outputs, self.levels, targets)

    def decode(self, outputs: Sequence[Tensor], min_score: Tensor) -> Tensor:
        return torch.cat([decode_level(*each, min_score) for each in zip(outputs, self.levels, strict=True)])
