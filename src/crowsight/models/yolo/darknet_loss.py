"""The losses of YOLOv3 and YOLOv4, as Darknet computes their gradients."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import complete_box_iou_loss

from crowsight.models.darknet.layers import BOX_VALUES
from crowsight.models.detector import Targets
from crowsight.models.layers.anchors import Assignment, Slots, claim_slots
from crowsight.models.layers.geometry import area, cells_around, centres_and_sides, corners, iou, reach_of
from crowsight.models.yolo.scale import OBJECTNESS, Scale

Match = tuple[Slots, Tensor, Tensor]
"""The positive slots of a map, their objects, and a mask of the slots whose objectness is taught."""


def darknet_loss(
    scales: Sequence[Scale], maps: Sequence[Tensor], targets: Targets, input_side: int
) -> dict[str, Tensor]:
    """Sums over the slots, divided by the number of positive ones."""
    centres, sides = centres_and_sides(targets.boxes)
    matches = assign(scales, maps, targets)
    terms = []
    for scale, values, (slots, objects, taught) in zip(scales, maps, matches, strict=True):
        picked, anchors = values[slots].float(), scale.anchors[slots.anchor]
        offsets, own_sides = centres[objects] / scale.stride - slots.cells, sides[objects]
        if scale.head.ciou_weight is None:
            within = ((offsets - 0.5) / scale.head.scale_x_y + 0.5).clamp(0, 1)
            errors = F.binary_cross_entropy_with_logits(picked[:, :2], within, reduction="none")
            errors = errors + (scale.log_ratios(picked) - (own_sides / anchors).log()).square() / 2
            share_of_image = area(own_sides) / (values.shape[1] * values.shape[2] * scale.stride**2)
            box = errors.sum(1) * (2 - share_of_image.clamp(max=1))
        else:
            # Within the cell, where float32 resolves even a tiny box.
            found = corners(*scale.boxes(picked, torch.zeros_like(offsets), anchors))
            errors = complete_box_iou_loss(found, corners(offsets * scale.stride, own_sides))
            # Darknet differentiates by fractions of the input, which multiplies the weight by input over anchor.
            box = errors * scale.head.ciou_weight * input_side / area(anchors).sqrt()

        logits = values[..., OBJECTNESS].float()
        is_object = torch.zeros_like(logits).index_put_(slots, logits.new_ones(()))
        objectness = F.binary_cross_entropy_with_logits(logits, is_object, taught.float(), reduction="sum")
        is_class = torch.zeros_like(picked[:, BOX_VALUES:]).scatter_(1, targets.labels[objects, None], 1)
        classes = F.binary_cross_entropy_with_logits(picked[:, BOX_VALUES:], is_class, reduction="sum")
        terms.append(torch.stack([box.sum(), objectness, classes]))
    positives = max(sum(len(objects) for _, objects, _ in matches), 1)
    return dict(zip(("box", "objectness", "class"), torch.stack(terms).sum(0) / positives, strict=True))


@torch.no_grad()
def assign(scales: Sequence[Scale], maps: Sequence[Tensor], targets: Targets) -> list[Match]:
    """Each object gets the anchor closest to its shape, and any other that is closer than `iou_thresh`."""
    centres, sides = centres_and_sides(targets.boxes)
    assignments = [Assignment(values, scale.stride) for scale, values in zip(scales, maps, strict=True)]
    fits = [iou(sides[:, None], scale.anchors) for scale in scales]
    # Of two anchors that fit alike, the one on the finer map wins.
    preferences = [fit - 1e-6 * scale.stride for fit, scale in zip(fits, scales, strict=True)]
    claim_slots(assignments, targets.images, centres, preferences)

    matches = []
    for scale, values, assignment, fit in zip(scales, maps, assignments, fits, strict=True):
        slots = assignment.slot_numbers(targets.images, assignment.cell_of(centres))
        assignment.offer(slots, torch.arange(len(fit), device=fit.device), fit, fit > scale.head.iou_thresh)
        background = targets.may_be_background(scale.stride)[..., None] & ~_already_good(scale, values, targets)
        matches.append((*assignment.matches(), assignment.taken | background))
    return matches


def _already_good(scale: Scale, values: Tensor, targets: Targets) -> Tensor:
    """Slots whose box overlaps an object by more than `ignore_thresh`. They are not taught as background."""
    centres, sides = centres_and_sides(targets.boxes)
    good = torch.zeros(values.shape[:4], dtype=torch.int32, device=values.device)
    reach = reach_of(sides, scale.head.ignore_thresh) / scale.stride + scale.head.scale_x_y / 2
    for objects, cells in cells_around(centres / scale.stride, reach, *values.shape[1:3]):
        place = (targets.images[objects], cells[:, 1], cells[:, 0])
        found_centres, found_sides = scale.boxes(values[..., :4][place].float(), cells[:, None], scale.anchors)
        overlap = iou(sides[objects, None], found_sides, centres[objects, None] - found_centres)
        good.index_put_(place, (overlap > scale.head.ignore_thresh).int(), accumulate=True)
    return good > 0
