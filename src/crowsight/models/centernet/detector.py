"""CenterNet's heads, targets, loss and decoding (Zhou et al., "Objects as Points")."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crowsight.models.centernet.bodies import DeformableResNet, StackedHourglass
from crowsight.models.detector import Detector, Targets
from crowsight.models.layers.blocks import logit
from crowsight.models.layers.geometry import area, candidate_rows, cell_of, cells_around, centres_and_sides

STRIDE = 4
_LEAST_OVERLAP = 0.7
_SIZE_WEIGHT = 0.1


class CenterNet(Detector):
    """Gives three maps a stack: class logits, sides in cells, and the centre's offset within its cell."""

    strides = (STRIDE,)
    training_defaults: ClassVar[Mapping[str, Any]] = {"optimizer": "adamw", "learning_rate": 1e-3, "weight_decay": 0.05}

    def __init__(self, body: DeformableResNet | StackedHourglass, classes: int) -> None:
        super().__init__()
        self.body, self.classes = body, classes
        self.size_divisor, self.pretrained = body.size_divisor, body.pretrained
        biases = ([logit(0.1)] * classes, [0.0, 0.0], [0.5, 0.5])
        self.heads: Any = nn.ModuleList(
            nn.ModuleList(_head(body.channels, bias) for bias in biases) for _ in range(body.stacks)
        )

    def class_rows(self) -> dict[str, Tensor]:
        return {
            f"heads.{stack}.0.2.{name}": torch.arange(self.classes)
            for stack in range(self.body.stacks)
            for name in ("weight", "bias")
        }

    def forward(self, images: Tensor) -> list[Tensor]:
        return [head(maps) for maps, heads in zip(self.body(images), self.heads, strict=True) for head in heads]

    def loss(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        centres, sides = (part / STRIDE for part in centres_and_sides(targets.boxes))
        cells = cell_of(centres, *outputs[0].shape[2:])
        heat = draw_heatmap(outputs[0].shape, targets, cells, sides)
        peaks = (heat == 1).nonzero(as_tuple=True)
        background = (1 - heat).square_().square_() * targets.may_be_background(STRIDE)[:, None]
        at_objects = (targets.images, slice(None), cells[:, 1], cells[:, 0])

        terms = []
        for first in range(0, len(outputs), 3):
            logits, found_sides, found_offsets = (raw.float() for raw in outputs[first : first + 3])
            focal = _focal(-logits[peaks]).sum() + (_focal(logits) * background).sum()
            size = (found_sides[at_objects] - sides).abs().sum()
            offset = (found_offsets[at_objects] - (centres - cells)).abs().sum()
            regressed = max(sides.numel(), 1)
            terms.append(
                torch.stack([focal / max(len(peaks[0]), 1), _SIZE_WEIGHT * size / regressed, offset / regressed])
            )
        return dict(zip(("heatmap", "size", "offset"), torch.stack(terms).mean(0), strict=True))

    def decode(self, outputs: Sequence[Tensor], min_score: Tensor) -> Tensor:
        logits, sides, offsets = (raw.float() for raw in outputs[-3:])
        scores = logits.sigmoid()
        peaks = (logits >= F.max_pool2d(logits, 3, stride=1, padding=1)) & (scores >= min_score)
        images, labels, rows, columns = peaks.nonzero().unbind(1)
        picked = torch.cat([offsets, sides], 1).permute(0, 2, 3, 1)[images, rows, columns]
        centres = (torch.stack([columns, rows], 1).float() + picked[:, :2]) * STRIDE
        return candidate_rows(centres, picked[:, 2:].relu() * STRIDE, scores[peaks], labels, images)


def gaussian_radius(sides: Tensor) -> Tensor:
    """The reference implementation's radius, in whole cells, for boxes whose sides are in cells."""
    sides = sides.ceil()
    linear = _LEAST_OVERLAP * sides.sum(1)
    return ((linear.square() + 4 * _LEAST_OVERLAP * (1 - _LEAST_OVERLAP) * area(sides)).sqrt() - linear).floor()


def draw_heatmap(shape: Sequence[int], targets: Targets, cells: Tensor, sides: Tensor) -> Tensor:
    """A Gaussian for every object, 1 at its cell, combined by maximum: (batch, classes, height, width)."""
    _, classes, height, width = shape
    heat = torch.zeros(tuple(shape), device=cells.device)
    radii = gaussian_radius(sides)
    planes, variances = targets.images * classes + targets.labels, ((2 * radii + 1) / 6).square()
    for objects, near in cells_around(cells + 0.5, radii[:, None] + 0.5, height, width):
        values = (-(near - cells[objects]).square().sum(1) / (2 * variances[objects])).exp()
        heat.view(-1).scatter_reduce_(0, (planes[objects] * height + near[:, 1]) * width + near[:, 0], values, "amax")
    return heat


def _focal(logits: Tensor) -> Tensor:
    """-p² log(1 - p). On logits it needs no clamp, which would cut the gradient of a confident mistake."""
    return logits.sigmoid().square() * F.softplus(logits)


def _head(width: int, biases: list[float]) -> nn.Sequential:
    output = nn.Conv2d(width, len(biases), 1)
    nn.init.normal_(output.weight, std=0.01)
    output.bias = nn.Parameter(torch.tensor(biases))
    return nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True), output)
