"""The part of the validation data on which the fast path is checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowsight.core.card import Resize
from crowsight.core.dataset import Dataset, Frame
from crowsight.images.pixels import Pixels
from crowsight.inference.model import Model
from crowsight.tiling.plan import Plan, make_plan, resized_sides
from crowsight.tiling.settings import TilingSettings

MOST_AP_LOST = 0.005
"""By int8, and by skipping."""
_ENOUGH_OBJECTS = 800
_STRETCH = 2
"""How far the budget gives way to reach that many objects."""
_TILE = 256


@dataclass(frozen=True)
class Trial:
    """Whole frames where the budget allows any; else, for a heavy model on large frames, tiles with objects."""

    truth: Dataset
    pixels: int
    """How many the network sees in one pass over the trial."""
    tiles: tuple[Plan, Sequence[int]] | None = None

    @classmethod
    def within(cls, budget: float, val: Dataset, plan: Plan, seed: int) -> Self:
        """About `budget` pixels, chosen by the seed alone."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(val))
        objects = np.bincount(val.frame_index[val.boxes.is_object], minlength=len(val))[order]
        pixels = resized_sides(val, plan.settings).prod(axis=1)[order].cumsum()
        affordable, at_most = np.searchsorted(pixels, [budget, _STRETCH * budget], "right")
        count = min(max(affordable, np.searchsorted(objects.cumsum(), _ENOUGH_OBJECTS) + 1), at_most)
        if objects[:count].any() or not objects.any():
            return cls(val.select(np.sort(order[:count])), int(pixels[:count].max(initial=0)))
        rule = plan.settings.resize
        settings = TilingSettings(
            tile_size=_TILE,
            overlap=0,
            frame_scale=0,
            max_side=rule.max_side,
            scale=rule.scale,
            letterbox=rule.letterbox,
        )
        tiles = make_plan(val, settings, plan.bands)
        chosen = np.sort(rng.permutation(len(tiles))[: max(int(budget / _TILE**2), 1)]).tolist()
        labelled = ((Frame(str(index), None, *tiles.sides[index].tolist()), tiles.boxes_of(index)) for index in chosen)
        return cls(Dataset.from_frames(labelled, val.names), len(chosen) * _TILE**2, (tiles, chosen))

    def detect(self, model: Model) -> Dataset:
        if self.tiles is None:
            return model.detect(self.truth)
        plan, chosen = self.tiles
        found = model.with_resize(Resize()).predict_many(chosen, model.least_score, lambda at: Pixels(plan[at].pixels))
        return Dataset.from_frames(zip(self.truth.frames, found, strict=True), model.names)
