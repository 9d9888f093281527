"""One output map of a YOLO detector, and how its values stand for boxes."""

import torch
from torch import Tensor, nn

from crowsight.models.darknet.layers import BOX_VALUES, Anchors, Head
from crowsight.models.layers.anchors import by_anchor

OBJECTNESS = 4
_MAX_LOG_RATIO = 10.0


class Scale(nn.Module):
    """Methods take float32 `values` with x, y, width and height first on their last axis."""

    anchors: Tensor

    def __init__(self, head: Head, anchors: Anchors, stride: int, classes: int) -> None:
        super().__init__()
        self.head, self.stride, self.shape = head, stride, (len(anchors), BOX_VALUES + classes)
        # Not among the weights, so that starting from another model's weights keeps these anchors.
        self.register_buffer("anchors", torch.tensor(anchors), persistent=False)

    def forward(self, raw: Tensor) -> Tensor:
        """The map as (batch, height, width, anchors, values)."""
        return by_anchor(raw, *self.shape)

    def offsets(self, values: Tensor) -> Tensor:
        """Where the centres lie within their cells."""
        return (values[..., :2].sigmoid() - 0.5) * self.head.scale_x_y + 0.5

    def log_ratios(self, values: Tensor) -> Tensor:
        """The logarithms of the sides over those of the anchors."""
        if self.head.new_coords:  # the square of twice the sigmoid
            return 2 * (2 * values[..., 2:4].sigmoid()).clamp(min=1e-4).log()
        return values[..., 2:4]

    def boxes(self, values: Tensor, cells: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """Centres and sides in pixels."""
        ratios = self.log_ratios(values).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp()
        return (cells.float() + self.offsets(values)) * self.stride, anchors * ratios
