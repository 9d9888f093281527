"""Anchors on a feature map, and which object each one answers for. A slot is one anchor in one cell of one image."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from crowsight.models.layers.geometry import cell_of

_OBJECT_BITS = 32
_QUALITY_STEPS = 1 << 20
_CLAIMED = 2.0  # a quality above any IoU


def by_anchor(raw: Tensor, anchors: int, values: int) -> Tensor:
    """View a map (batch, anchors * values, height, width) as (batch, height, width, anchors, values)."""
    batch, _, height, width = raw.shape
    return raw.permute(0, 2, 3, 1).reshape(batch, height, width, anchors, values)


class Slots(NamedTuple):
    """Some slots of one map. As a tuple, it indexes what `by_anchor` gives."""

    image: Tensor
    row: Tensor
    column: Tensor
    anchor: Tensor

    @classmethod
    def where(cls, mask: Tensor) -> "Slots":
        return cls(*mask.nonzero().unbind(1))

    @property
    def cells(self) -> Tensor:
        return torch.stack([self.column, self.row], 1)


class Assignment:
    """Gives each slot of one map to the best object that is offered to it."""

    def __init__(self, values: Tensor, stride: int) -> None:
        self.stride = stride
        self.height, self.width, self.anchors = values.shape[1:4]
        # Quality in the high bits and the object in the low ones, so that a plain maximum picks the best offer.
        self.offers = torch.full(values.shape[:4], -1, device=values.device)

    def cell_of(self, centres: Tensor) -> Tensor:
        return cell_of(centres / self.stride, self.height, self.width)

    def slot_numbers(self, images: Tensor, cells: Tensor) -> Tensor:
        """The flat numbers of all slots in the given cells: (n, anchors)."""
        first = ((images * self.height + cells[:, 1]) * self.width + cells[:, 0]) * self.anchors
        return first[:, None] + torch.arange(self.anchors, device=first.device)

    def offer(self, slot_numbers: Tensor, objects: Tensor, quality: Tensor, wanted: Tensor) -> None:
        """Offer objects (n,) to slots (n, k), at a quality (n, k), but only where `wanted`."""
        keys = (quality * _QUALITY_STEPS).long() << _OBJECT_BITS | objects[:, None]
        self.offers.view(-1).scatter_reduce_(0, slot_numbers.flatten(), keys.where(wanted, -1).flatten(), "amax")

    @property
    def taken(self) -> Tensor:
        return self.offers >= 0

    def matches(self) -> tuple[Slots, Tensor]:
        """The slots that have an object, and the index of each one's object."""
        slots = Slots.where(self.taken)
        return slots, self.offers[slots] & ((1 << _OBJECT_BITS) - 1)


def claim_slots(maps: Sequence[Assignment], images: Tensor, centres: Tensor, fits: Sequence[Tensor]) -> None:
    """Let each object, in order, take the best free slot among the cells that hold its centre.

    `fits` says how well each object suits each anchor, as (objects, anchors) for each map. Falling back on the next
    best anchor keeps close neighbours from overwriting each other.
    """
    numbers = [each.slot_numbers(images, each.cell_of(centres)) for each in maps]
    starts = list(accumulate((each.offers.numel() for each in maps), initial=0))
    slots = torch.cat([start + own for start, own in zip(starts, numbers, strict=False)], 1)
    choices = slots.gather(1, torch.cat(list(fits), 1).argsort(dim=1, descending=True, stable=True))

    # All objects ask at once, the earliest wins each slot, and the losers move on to their next choice.
    objects = torch.arange(len(images), device=images.device)
    holders = torch.full((starts[-1],), len(objects), device=images.device)
    ranks = torch.zeros_like(objects)
    while True:
        asked = choices[objects, ranks]
        holders.scatter_reduce_(0, asked, objects, "amin")
        moving_on = (holders[asked] != objects) & (ranks < choices.shape[1] - 1)
        if not moving_on.any():
            break
        ranks += moving_on
    for each, start, own in zip(maps, starts, numbers, strict=False):
        won = holders[start + own] == objects[:, None]
        each.offer(own, objects, won * _CLAIMED, won)
