from dataclasses import replace

import numpy as np
import pytest
import torch

from crowsight.models.centernet.bodies import DeformableResNet, StackedHourglass
from crowsight.models.centernet.detector import CenterNet
from crowsight.models.darknet.layers import Convolution
from crowsight.models.detector import MASK_STRIDE, Blueprint, Targets
from crowsight.models.efficientdet.detector import EfficientDet
from crowsight.models.yolo import family
from crowsight.models.yolo.detector import Yolo


def _narrow_yolo(architecture, blueprint, divisor=8):
    layers = [
        replace(layer, filters=max(layer.filters // divisor, 4)) if isinstance(layer, Convolution) else layer
        for layer in architecture.layers
    ]
    return Yolo(replace(architecture, layers=tuple(layers)), blueprint)


_NARROW = {
    "yolov3": lambda blueprint: _narrow_yolo(family.yolov3(), blueprint, 16),
    "yolov4": lambda blueprint: _narrow_yolo(family.yolov4(), blueprint, 16),
    "yolov3-tiny": lambda blueprint: _narrow_yolo(family.yolov3_tiny(), blueprint),
    "yolov4-tiny": lambda blueprint: _narrow_yolo(family.yolov4_tiny(), blueprint),
    "study": lambda blueprint: _narrow_yolo(family.yolov3_tiny(), replace(blueprint, options={"loss": "study"})),
    "resnet": lambda blueprint: CenterNet(DeformableResNet("test_resnet", blueprint, (32, 32, 32)), blueprint.classes),
    "hourglass": lambda blueprint: CenterNet(StackedHourglass(blueprint.bands, (16, 16, 16)), blueprint.classes),
    "efficientdet": lambda blueprint: EfficientDet("test_efficientnet", blueprint, width=16, repeats=1, head_depth=1),
}


@pytest.fixture
def narrow():
    """Builds a detector of each kind with so few channels that it trains in seconds."""

    def build(kind, classes=3, **blueprint):
        torch.manual_seed(0)
        return _NARROW[kind](Blueprint(classes, **blueprint))

    return build


@pytest.fixture
def targets_of():
    """Builds `Targets` for a batch of the given shape from boxes, with everything labelled."""

    def build(shape, boxes=(), labels=None, images=None):
        batch, height, width = shape
        boxes = torch.tensor(np.asarray(boxes), dtype=torch.float32).reshape(-1, 4)
        labels, images = (
            torch.as_tensor([0] * len(boxes) if values is None else values).long() for values in (labels, images)
        )
        unlabelled = torch.zeros(batch, height // MASK_STRIDE, width // MASK_STRIDE, dtype=torch.bool)
        return Targets(boxes, labels, images, unlabelled)

    return build


@pytest.fixture
def random_boxes():
    def draw(count, size, sides=(4, 40), seed=0):
        rng = np.random.default_rng(seed)
        extents = rng.uniform(*sides, (count, 2))
        starts = rng.uniform(0, size - extents)
        return np.hstack([starts, starts + extents])

    return draw
