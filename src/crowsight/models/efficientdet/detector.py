"""EfficientDet's anchors, targets, loss and decoding, for images of any size."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from crowsight.models.backbones import Backbone
from crowsight.models.detector import Blueprint, Detector, Targets
from crowsight.models.efficientdet.bifpn import LEVELS, BiFpn, SharedHead
from crowsight.models.layers.anchors import Assignment, Slots, by_anchor, claim_slots
from crowsight.models.layers.blocks import logit
from crowsight.models.layers.geometry import candidate_rows, cells_around, centres_and_sides, iou, reach_of

# In strides. CroW's three scales take the place of the octaves 1, 1.26 and 1.59.
_ANCHORS = [(4 * scale * x, 4 * scale * y) for scale in (0.6, 0.9, 1.2) for x, y in ((1, 1), (1.4, 0.7), (0.7, 1.4))]
_MATCH_IOU = 0.5
_ALPHA, _GAMMA = 0.25, 1.5
_HUBER_DELTA, _BOX_WEIGHT = 0.1, 50
_MAX_LOG_RATIO = 10.0


class EfficientDet(Detector):
    """Gives five maps of class logits, then five of boxes: x and y in anchor sides, and log ratios of the sides."""

    strides = (8, 16, 32, 64, 128)
    size_divisor = 32
    nms_iou = 0.5
    training_defaults: ClassVar[Mapping[str, Any]] = {"optimizer": "adamw", "learning_rate": 2e-3, "weight_decay": 0.05}
    anchors: Tensor  # (levels, anchors, 2) in pixels

    def __init__(self, backbone: str, blueprint: Blueprint, width: int, repeats: int, head_depth: int) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, blueprint, self.strides[:3])
        self.classes, self.pretrained = blueprint.classes, self.backbone.pretrained
        self.pyramid = BiFpn(self.backbone.channels, width, repeats)
        self.class_head = SharedHead(width, head_depth, len(_ANCHORS) * self.classes, bias=logit(0.01))
        self.box_head = SharedHead(width, head_depth, len(_ANCHORS) * 4)
        anchors = torch.tensor(self.strides)[:, None, None] * torch.tensor(_ANCHORS)
        self.register_buffer("anchors", anchors, persistent=False)

    def class_rows(self) -> dict[str, Tensor]:
        rows = torch.arange(self.classes).repeat(len(_ANCHORS))
        return {"class_head.output.1.weight": rows, "class_head.output.1.bias": rows}

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.pyramid(self.backbone(images))
        return self.class_head(maps) + self.box_head(maps)

    def loss(self, outputs: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        centres, sides = centres_and_sides(targets.boxes)
        terms, positives = [], 1
        for level, assignment in enumerate(self.assign(outputs, targets)):
            logits, boxes = self._level(outputs, level)
            slots, objects = assignment.matches()
            positives += len(objects)

            logits, right_class = logits.float(), (*slots, targets.labels[objects])
            taught = targets.may_be_background(assignment.stride)[..., None] | assignment.taken
            # The right class is costed on its own, so among the rest it gets a logit that costs nothing.
            rest = _focal(logits.index_put(right_class, logits.new_tensor(-1e4))).sum(4) * taught
            focal = _ALPHA * _focal(-logits[right_class]).sum() + (1 - _ALPHA) * rest.sum()

            anchors = self.anchors[level, slots.anchor]
            shifts = (centres[objects] - (slots.cells + 0.5) * assignment.stride) / anchors
            wanted = torch.cat([shifts, (sides[objects] / anchors).log()], 1)
            huber = F.huber_loss(boxes[slots].float(), wanted, reduction="sum", delta=_HUBER_DELTA)
            terms.append(torch.stack([focal, _BOX_WEIGHT * huber / 4]))
        return dict(zip(("class", "box"), torch.stack(terms).sum(0) / positives, strict=True))

    def assign(self, outputs: Sequence[Tensor], targets: Targets) -> list[Assignment]:
        """An anchor gets the object that it overlaps most, from IoU 0.5, and every object gets its best free anchor."""
        centres, sides = centres_and_sides(targets.boxes)
        assignments, fits = [], []
        for level, (stride, anchors) in enumerate(zip(self.strides, self.anchors, strict=True)):
            assignment = Assignment(self._level(outputs, level)[1], stride)
            to_nearest = centres - (assignment.cell_of(centres) + 0.5) * stride
            fits.append(iou(sides[:, None], anchors, to_nearest[:, None]))
            assignments.append(assignment)

            # No cell suits an object better than the nearest, so most objects need no look at most levels.
            suited = (fits[-1] >= _MATCH_IOU).any(1).nonzero()[:, 0]
            reach = reach_of(sides[suited], _MATCH_IOU) / stride
            for owners, cells in cells_around(centres[suited] / stride, reach, assignment.height, assignment.width):
                objects = suited[owners]
                overlap = iou(sides[objects, None], anchors, (centres[objects] - (cells + 0.5) * stride)[:, None])
                slots = assignment.slot_numbers(targets.images[objects], cells)
                assignment.offer(slots, objects, overlap, overlap >= _MATCH_IOU)
        claim_slots(assignments, targets.images, centres, fits)
        return assignments

    def decode(self, outputs: Sequence[Tensor], min_score: Tensor) -> Tensor:
        rows = []
        for level, stride in enumerate(self.strides):
            logits, boxes = self._level(outputs, level)
            likely = logits.amax(4).float().sigmoid() >= min_score
            slots, picked = Slots.where(likely), boxes[likely].float()
            best, labels = logits[likely].float().max(1)
            anchors = self.anchors[level][slots.anchor].float()
            centres = (slots.cells.float() + 0.5) * stride + picked[:, :2] * anchors
            sides = anchors * picked[:, 2:].clamp(max=_MAX_LOG_RATIO).exp()
            rows.append(candidate_rows(centres, sides, best.sigmoid(), labels, slots.image))
        return torch.cat(rows)

    def _level(self, outputs: Sequence[Tensor], level: int) -> tuple[Tensor, Tensor]:
        count = len(_ANCHORS)
        return by_anchor(outputs[level], count, self.classes), by_anchor(outputs[LEVELS + level], count, 4)


def _focal(logits: Tensor) -> Tensor:
    """-p^γ log(1 - p): the cost of these logits where the answer is no."""
    return (_GAMMA * F.logsigmoid(logits)).exp() * F.softplus(logits)
