"""The tiling that suits a dataset, chosen from its labels alone."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import area
from crowsight.core.settings import take_settings
from crowsight.tiling.plan import make_plan, resized_sides
from crowsight.tiling.settings import TilingSettings

_ENOUGH_PIXELS = 24
"""An object of this side gains little from more resolution."""
_TILE_SIZES = (160, 1024)
_TILE_PER_OBJECT = 1.5
_FRAME_SHARE = 0.1
"""Of the pixels that the tiles hold."""
_LARGEST_FRAME_SAMPLE = 1280**2


def choose_tiling(
    dataset: Dataset, given: Mapping[str, Any], smallest_tile: int = 0
) -> tuple[TilingSettings, list[str]]:
    """Fill in the tiling settings that are not given, and say why for each."""
    settings, reasons = take_settings(TilingSettings, dict(given)), []

    sides = object_sides(dataset, settings)
    if len(sides) and not {"scale", "max_side"} & given.keys():
        smallest = float(np.quantile(np.sqrt(sides.prod(axis=1)), 0.01))
        scale = max(math.ceil(8 * _ENOUGH_PIXELS / smallest) / 8, 0.125)
        if scale < 0.8:
            settings, sides = replace(settings, scale=scale), sides * scale
            reasons.append(f"scale {scale:g}: even the smallest objects are {smallest:.0f} px across")
        else:
            reasons.append(f"native resolution: the smallest objects are {smallest:.0f} px across")

    if len(sides) and "tile_size" not in given and settings.strategy != "frames" and not settings.grid:
        large = float(np.quantile(sides.max(axis=1), 0.95))
        size = max(int(np.clip(math.ceil(_TILE_PER_OBJECT * large / 32) * 32, *_TILE_SIZES)), smallest_tile)
        settings = replace(settings, tile_size=size)
        reasons.append(f"tiles of {size} px: 95% of the objects are under {large:.0f} px, and small tiles learn faster")

    if len(dataset) and "frame_scale" not in given and settings.strategy in ("crow", "tiles"):
        frame_pixels = resized_sides(dataset, settings).prod(axis=1)
        tile_pixels = make_plan(dataset, replace(settings, frame_scale=0)).sides.prod(axis=1).sum()
        affordable = _FRAME_SHARE * tile_pixels / frame_pixels.sum()
        scale = math.sqrt(min(affordable, _LARGEST_FRAME_SAMPLE / frame_pixels.max(), 1))
        settings = replace(settings, frame_scale=max(round(scale, 2), 0.01))
        reasons.append(f"whole frames at {settings.frame_scale:g}: they show the background for a tenth of the work")
    return settings, reasons


def object_sides(dataset: Dataset, settings: TilingSettings) -> np.ndarray:
    """Widths and heights of the objects at the scale that tiles are cut from."""
    objects = dataset.select_boxes(dataset.boxes.is_object & (area(dataset.boxes.xyxy) > 0))
    return objects.boxes.sides * (resized_sides(dataset, settings) / dataset.sizes)[objects.frame_index]
