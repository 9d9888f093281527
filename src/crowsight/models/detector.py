"""The one interface that the loop, the predictor and the exporter know."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

MASK_STRIDE = 4


@dataclass(frozen=True)
class Blueprint:
    """What a detector is built from."""

    classes: int
    bands: int = 3
    pretrained: bool = False
    """Start the backbone from published weights, where there are any."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The family's own settings, as JSON values: from a recipe, or those that a saved detector stored."""
    object_sides: np.ndarray | None = None
    """Widths and heights of the training objects in input pixels, shape (n, 2), for a family that fits anchors."""


@dataclass(frozen=True)
class Targets:
    """The labels of one batch. Ignore regions are in `unlabelled`, never in `boxes`."""

    boxes: Tensor  # (n, 4) float32 x1 y1 x2 y2 in input pixels, sorted by image
    labels: Tensor  # (n,) int64
    images: Tensor  # (n,) int64 index into the batch
    unlabelled: Tensor  # (batch, height / MASK_STRIDE, width / MASK_STRIDE) bool: ignore regions, padding, nodata

    def may_be_background(self, stride: int) -> Tensor:
        """Which cells of a feature map may be taught as background: (batch, height / stride, width / stride) bool."""
        if stride == MASK_STRIDE:
            return ~self.unlabelled
        return F.max_pool2d(self.unlabelled.float(), stride // MASK_STRIDE, ceil_mode=True) == 0


class Detector(nn.Module, ABC):
    """A network that finds boxes in images of any height and width that `size_divisor` divides."""

    strides: tuple[int, ...]
    size_divisor: int
    nms_iou: float | None = None
    """The overlap at which the predictor drops the weaker of two boxes of a class; None if `decode` needs no NMS."""
    vote_iou: float | None = None
    """After NMS, each box moves to the mean of the candidates that overlap it by more than this; None for no voting."""
    pretrained: bool = False
    """Whether published weights were loaded into the backbone."""
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    """Training settings under which this family learns well. Recipes and flags override them."""

    def options(self) -> dict[str, Any]:
        """The `Blueprint.options` that rebuild this very network."""
        return {}

    def class_rows(self) -> dict[str, Tensor]:
        """For each parameter whose first axis depends on the classes, the class of each row, or -1 for none.

        Fine-tuning uses it to keep what a model knows of the classes that it shares with the new data.
        """
        return {}

    def slot_counts(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor] | None:
        """The YOLOv3 study's accuracies on one batch, each as (slots that are right, all slots); None unless YOLO.

        `per_object` has a row for each object: its slots, those that see an object, and those that name its class.
        """
        return None

    @abstractmethod
    def forward(self, images: Tensor) -> Sequence[Tensor]:
        """Raw maps from float images (batch, bands, height, width) with values from 0 to 255."""

    @abstractmethod
    def loss(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        """Named scalar terms, already weighted, to be summed. Runs outside autocast, on maps of any float type."""

    @abstractmethod
    def decode(self, outputs: Sequence[Tensor], min_score: Tensor) -> Tensor:
        """Every candidate that scores at least `min_score`, with no cap. Must export to ONNX.

        Returns float32 rows (n, 7): x1, y1, x2, y2 in input pixels, score, label, index into the batch.
        """
