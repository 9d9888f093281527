"""GIoU for boxes (Rezatofighi et al., 2019) and quality focal loss for scores (Li et al., 2020).

A cell's score is taught to be the IoU of its own box, so the best placed box of an object ranks first.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from crowsight.models.crownet.assign import assign
from crowsight.models.crownet.levels import Level, to_boxes
from crowsight.models.crownet.network import BOX_CHANNELS
from crowsight.models.detector import Targets

_BOX_WEIGHT = 1.0
_FEWEST_POSITIVES = 32
"""A floor under the normaliser, or a nearly empty batch would outweigh many full ones."""


def detection_loss(maps: Sequence[Tensor], levels: Sequence[Level], targets: Targets) -> dict[str, Tensor]:
    cells = torch.cat([each.flatten(1, 3) for each in maps], dim=1).flatten(0, 1)  # (cells of the batch, channels)
    logits = cells[:, BOX_CHANNELS:].float()
    positives = assign(maps, levels, targets)

    boxes = to_boxes(cells.index_select(0, positives.cells)[:, :BOX_CHANNELS], positives.centres, positives.units)
    iou, giou = _overlaps(boxes, targets.boxes[positives.objects].float())

    wanted = torch.zeros_like(logits)
    wanted[positives.cells, targets.labels[positives.objects]] = iou.detach()
    taught = torch.cat([_may_be_background(targets, level) for level in levels], dim=1).flatten()
    taught[positives.cells] = True
    errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none") * (logits.sigmoid() - wanted).square()

    count = max(len(iou), _FEWEST_POSITIVES)
    return {"score": (errors * taught[:, None]).sum() / count, "box": (1 - giou).sum() * (_BOX_WEIGHT / count)}


def _may_be_background(targets: Targets, level: Level) -> Tensor:
    """(batch, cells), in the order of the level's map."""
    mask = targets.may_be_background(level.stride)
    return F.pixel_unshuffle(mask[:, None], level.split).permute(0, 2, 3, 1).flatten(1)


def _overlaps(found: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and GIoU of paired boxes, of which `found` may be inside out."""
    (low, high), (wanted_low, wanted_high) = found.chunk(2, dim=1), wanted.chunk(2, dim=1)
    shared = _area(torch.maximum(low, wanted_low), torch.minimum(high, wanted_high))
    union = _area(low, high) + _area(wanted_low, wanted_high) - shared + 1e-6
    hull = _area(torch.minimum(low, wanted_low), torch.maximum(high, wanted_high)) + 1e-6
    iou = shared / union
    return iou, iou + union / hull - 1


def _area(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).clamp(min=0).unbind(dim=1)
    return width * height
