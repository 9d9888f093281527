"""Which anchors a YOLO detector gets."""

from collections.abc import Sequence

import numpy as np
import torch

from crowsight.core.errors import CrowsightError, check_choice
from crowsight.models.darknet.layers import Anchors
from crowsight.models.detector import Blueprint
from crowsight.models.layers.geometry import area, iou

_STUDY_INPUT = 416
_STUDY_FRACTIONS = {
    8: ((0.02, 0.03), (0.04, 0.07), (0.08, 0.06)),
    16: ((0.07, 0.15), (0.15, 0.11), (0.14, 0.29)),
    32: ((0.28, 0.22), (0.38, 0.48), (0.9, 0.78)),
}
_SAMPLE = 20_000
_ROUNDS = 50


def choose_anchors(blueprint: Blueprint, published: Sequence[Anchors], strides: Sequence[int]) -> list[Anchors]:
    """The anchors of each head. The option `anchors` names a rule, or lists those of a saved detector."""
    choice = blueprint.options.get("anchors", "fit")
    if isinstance(choice, str):
        check_choice("anchors", choice, ("fit", "published", "study"))
        if choice == "study":
            choice = [np.multiply(_STUDY_FRACTIONS.get(stride, ()), _STUDY_INPUT) for stride in strides]
        elif choice == "fit" and blueprint.object_sides is not None and len(blueprint.object_sides):
            # The smallest anchors go to the finest map.
            fitted = iter(fit_anchors(blueprint.object_sides, sum(map(len, published))))
            fine_first = sorted(range(len(strides)), key=strides.__getitem__)
            shares = {head: [next(fitted) for _ in published[head]] for head in fine_first}
            choice = [shares[head] for head in range(len(strides))]
        else:
            choice = published
    if [len(own) for own in choice] != [len(own) for own in published]:
        raise CrowsightError(
            f"The chosen anchors do not fit a network with {[len(own) for own in published]} anchors at strides "
            f"{list(strides)}. Use fitted or published anchors."
        )
    return [tuple((round(float(width), 3), round(float(height), 3)) for width, height in own) for own in choice]


def fit_anchors(object_sides: np.ndarray, count: int) -> list[list[float]]:
    """k-means on widths and heights, with IoU for nearness. Sorted by area, and free of chance."""
    sides = torch.tensor(object_sides, dtype=torch.float64).clamp(min=1)
    sides = sides[area(sides).argsort(stable=True)][:: 1 + len(sides) // _SAMPLE]
    anchors = sides[(2 * torch.arange(count) + 1) * len(sides) // (2 * count)]
    for _ in range(_ROUNDS):
        nearest = iou(sides[:, None], anchors).argmax(1)
        members = nearest.bincount(minlength=count)[:, None]
        # Geometric means, since sizes are regressed as ratios to the anchor.
        means = (torch.zeros_like(anchors).index_add_(0, nearest, sides.log()) / members).exp()
        anchors = means.where(members > 0, anchors)
    return anchors[area(anchors).argsort(stable=True)].tolist()
