"""A batch of training views, cut from frames with one warp each."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.geometry import area, centres_of, clip, expand_ranges, intersection
from crowsight.images.pixels import PAD_VALUE, Pixels, by_channel_groups
from crowsight.models.detector import MASK_STRIDE
from crowsight.tiling.cut import cut_boxes, scale_boxes
from crowsight.tiling.plan import Plan
from crowsight.training.augment import Transforms


class Views(NamedTuple):
    pixels: np.ndarray  # (n, height, width, channels) uint8
    hidden: np.ndarray  # (n, height / MASK_STRIDE, width / MASK_STRIDE) bool: padding and nodata
    boxes: Boxes
    owners: np.ndarray  # for each box, its view

    def unlabelled(self) -> np.ndarray:
        """Where nothing may be taught as background."""
        mask, ignored = self.hidden.copy(), ~self.boxes.is_object
        regions = self.boxes.xyxy[ignored] / MASK_STRIDE
        cells = np.column_stack([self.owners[ignored], np.floor(regions[:, :2]), np.ceil(regions[:, 2:])])
        for view, x1, y1, x2, y2 in cells.astype(int).tolist():
            mask[view, y1:y2, x1:x2] = True
        return mask


def cut_views(
    plan: Plan, samples: np.ndarray, frames: Iterable[Pixels], transforms: Transforms, width: int, height: int
) -> Views:
    """Warp each sample's frame, and its boxes, onto a canvas of this size."""
    count, canvas = len(samples), np.array([0, 0, width, height])
    seen = transforms.inverse().boxes(np.tile(canvas, (count, 1)))
    pixels = np.empty((count, height, width, len(plan.bands.order)), np.uint8)
    hidden = np.zeros((count, height // MASK_STRIDE, width // MASK_STRIDE), bool)

    # Warping only the part in view keeps the work small, and within OpenCV's limit on sizes.
    limits = np.tile(plan.frame_sides[samples], 2)
    parts = np.clip(np.rint(seen) + np.array([-2, -2, 2, 2]), 0, limits).astype(int)
    matrices = np.dstack([transforms.linear, transforms.points(parts[:, :2])])
    padded = ((seen < -1) | (seen > limits + 1)).any(axis=1)
    for_pixels, for_cells = _on_pixel_centres(matrices), _on_pixel_centres(matrices / MASK_STRIDE)
    for view, (frame, (x1, y1, x2, y2)) in enumerate(zip(frames, parts.tolist(), strict=True)):
        warp = partial(cv2.warpAffine, M=for_pixels[view], dsize=(width, height), borderValue=(PAD_VALUE,) * 4)
        pixels[view] = by_channel_groups(frame.array[y1:y2, x1:x2], warp)
        if padded[view] or frame.valid is not None:
            valid = np.ones((y2 - y1, x2 - x1), bool) if frame.valid is None else frame.valid[y1:y2, x1:x2]
            cells = cv2.warpAffine(valid.view(np.uint8), for_cells[view], hidden.shape[:0:-1], flags=cv2.INTER_NEAREST)
            hidden[view] = cells == 0

    boxes, owners = _boxes_in(plan, samples, seen)
    moved = boxes.replace(xyxy=transforms.of(owners).boxes(boxes.xyxy))
    boxes, owners = cut_owned(moved, owners, canvas, plan.settings.min_visibility)
    centres = centres_of(boxes.xyxy) // MASK_STRIDE
    column, row = np.minimum(centres, np.subtract(hidden.shape[:0:-1], 1)).astype(int).T
    boxes.ignore[hidden[owners, row, column]] = Ignore.REGION
    return Views(pixels, hidden, boxes, owners)


def cut_owned(boxes: Boxes, owners: np.ndarray, window: np.ndarray, min_visibility: float) -> tuple[Boxes, np.ndarray]:
    inside = area(clip(boxes.xyxy, window)) > 0
    return cut_boxes(boxes[inside], window, min_visibility), owners[inside]


def _boxes_in(plan: Plan, samples: np.ndarray, windows: np.ndarray) -> tuple[Boxes, np.ndarray]:
    """The boxes that reach into a window of each sample's resized frame, and the window that each belongs to."""
    dataset, frames = plan.dataset, plan.frame_index[samples]
    sides, resized = dataset.sizes[frames], plan.frame_sides[samples]
    owners, rows = expand_ranges(dataset.offsets[frames], dataset.offsets[frames + 1] - dataset.offsets[frames])
    unscaled = (windows * np.tile(sides / resized, 2)).astype(np.float32)
    near = intersection(dataset.boxes.xyxy.take(rows, axis=0), unscaled.take(owners, axis=0)) > 0
    boxes, owners = dataset.boxes.replace(columns=None)[rows[near]], owners[near]
    return boxes.replace(xyxy=scale_boxes(boxes.xyxy, sides[owners], resized[owners])), owners


def _on_pixel_centres(matrices: np.ndarray) -> np.ndarray:
    """OpenCV puts pixel centres at whole numbers; boxes put pixel edges there."""
    return np.dstack([matrices[..., :2], matrices[..., 2] + matrices[..., :2].sum(axis=2) / 2 - 0.5])
