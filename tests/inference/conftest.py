"""A detector with set weights that finds red and green squares exactly, so that no test has to train one."""

import numpy as np
import pytest

from crowsight.core.boxes import Boxes
from crowsight.core.card import ModelCard

NAMES = ("red", "green")
SIDE = 12


@pytest.fixture(scope="session")
def square_finder():
    """The detector's class. With `nms_iou` it returns every cell that fires, not only the peaks."""
    import torch
    import torch.nn.functional as F

    from crowsight.models.detector import Detector

    class SquareFinder(Detector):
        strides, size_divisor = (4,), 32

        def __init__(self, nms_iou=None, vote_iou=None):
            super().__init__()
            self.nms_iou, self.vote_iou = nms_iou, vote_iou
            self.colour = torch.nn.Conv2d(3, 2, 4, stride=4, bias=False)
            self.fill = torch.nn.Conv2d(2, 2, 3, padding=1)
            with torch.no_grad():
                self.colour.weight[:] = torch.tensor([[1.0, 0, -1], [0, 1, -1]])[..., None, None] / (16 * 255)
                self.fill.weight[:] = torch.eye(2)[..., None, None]
                self.fill.bias[:] = -5

        def forward(self, images):
            return [self.fill(self.colour(images).relu())]

        def loss(self, outputs, targets):
            raise NotImplementedError

        def decode(self, outputs, min_score):
            (logits,) = outputs
            fires = logits.sigmoid() >= min_score
            if self.nms_iou is None:
                fires = fires & (logits == F.max_pool2d(logits, 3, 1, 1))
            image, label, y, x = fires.nonzero().unbind(1)
            corner = torch.stack([x, y], 1).float() * 4 - 4
            rest = torch.stack([logits.sigmoid()[image, label, y, x], label.float(), image.float()], 1)
            return torch.cat([corner, corner + SIDE, rest], 1)

    return SquareFinder


@pytest.fixture(scope="session")
def card():
    return ModelCard(architecture="square-finder", names=NAMES, score_threshold=0.5)


@pytest.fixture(scope="session")
def draw_squares():
    """From a size and top left corners, on a grid of 4, to a picture and its boxes. Colours alternate."""

    def draw(width, height, corners):
        corners = np.reshape(corners, (-1, 2)).astype(int)
        image = np.full((height, width, 3), 90, np.uint8)
        labels = np.arange(len(corners)) % 2
        for (x, y), label in zip(corners, labels, strict=True):
            image[y : y + SIDE, x : x + SIDE] = (0, 255, 0) if label else (255, 0, 0)
        return image, Boxes(np.hstack([corners, corners + SIDE]), labels, names=NAMES)

    return draw


@pytest.fixture(scope="session")
def rows_of():
    """Boxes with their labels, in an order that does not depend on scores."""

    def rows(boxes):
        table = np.column_stack([boxes.xyxy, boxes.labels])
        return table[np.lexsort(table.round().T)]

    return rows
