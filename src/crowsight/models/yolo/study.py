"""The loss and the three accuracies of the YOLOv3 study, in which every object has a slot on every scale."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from crowsight.models.darknet.layers import BOX_VALUES
from crowsight.models.detector import Targets
from crowsight.models.layers.anchors import Assignment, Slots, claim_slots
from crowsight.models.layers.geometry import centres_and_sides, iou
from crowsight.models.yolo.scale import OBJECTNESS, Scale

OBJECTNESS_THRESHOLD = 0.05
_IGNORE_ABOVE = 0.5
_WEIGHTS = {"box": 10, "object": 1, "no_object": 10, "class": 1}


def study_loss(scales: Sequence[Scale], maps: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
    """Each term is a mean within a scale, summed over the scales."""
    centres, sides = centres_and_sides(targets.boxes)
    terms = []
    for scale, values in zip(scales, maps, strict=True):
        slots, objects, negative = _assign(scale, values, targets)
        picked, anchors = values[slots].float(), scale.anchors[slots.anchor]
        wanted = torch.cat([centres[objects] / scale.stride - slots.cells, (sides[objects] / anchors).log()], 1)
        found_centres, found_sides = scale.boxes(picked.detach(), slots.cells, anchors)
        overlap = iou(sides[objects], found_sides, centres[objects] - found_centres)
        errors = (
            (torch.cat([scale.offsets(picked), scale.log_ratios(picked)], 1) - wanted).square(),
            (picked[:, OBJECTNESS].sigmoid() - overlap).square(),
            F.softplus(values[..., OBJECTNESS][negative].float()),
            F.cross_entropy(picked[:, BOX_VALUES:], targets.labels[objects], reduction="none"),
        )
        terms.append(torch.stack([error.sum() / max(error.numel(), 1) for error in errors]))
    totals = torch.stack(terms).sum(0)
    return {name: weight * total for (name, weight), total in zip(_WEIGHTS.items(), totals, strict=True)}


def count_slots(scales: Sequence[Scale], maps: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
    """For each accuracy, how many slots are right and how many it is measured on.

    `per_object` has each object's slots, those of them that see an object, and those that name its class.
    """
    right_class, found, rejected = [], [], []
    per_object = targets.labels.new_zeros(len(targets.labels), 3)
    for scale, values in zip(scales, maps, strict=True):
        slots, objects, negative = _assign(scale, values, targets)
        sees_object = values[..., OBJECTNESS].float().sigmoid() > OBJECTNESS_THRESHOLD
        right_class.append(values[slots][:, BOX_VALUES:].argmax(1) == targets.labels[objects])
        found.append(sees_object[slots])
        rejected.append(~sees_object[negative])
        per_object.index_add_(0, objects, torch.stack([torch.ones_like(objects), found[-1], right_class[-1]], 1))
    verdicts = {"class_accuracy": right_class, "object_accuracy": found, "no_object_accuracy": rejected}
    counts = {name: torch.tensor([int(torch.cat(own).sum()), sum(map(len, own))]) for name, own in verdicts.items()}
    return counts | {"per_object": per_object}


def _assign(scale: Scale, values: Tensor, targets: Targets) -> tuple[Slots, Tensor, Tensor]:
    """The positive slots, their objects, and a mask of the negative slots."""
    centres, sides = centres_and_sides(targets.boxes)
    assignment = Assignment(values, scale.stride)
    fit = iou(sides[:, None], scale.anchors)
    claim_slots([assignment], targets.images, centres, [fit])
    negative = (targets.may_be_background(scale.stride)[..., None] & ~assignment.taken).contiguous()
    negative.view(-1)[assignment.slot_numbers(targets.images, assignment.cell_of(centres))[fit > _IGNORE_ABOVE]] = False
    return *assignment.matches(), negative
