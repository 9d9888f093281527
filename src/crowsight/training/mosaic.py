"""Mosaic augmentation: each view from parts of four."""

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.models.detector import MASK_STRIDE
from crowsight.training.views import Views, cut_owned


def mosaic(views: Views, min_visibility: float, rng: np.random.Generator) -> Views:
    """Split the canvas at a random point, and fill each quarter from a random place in another view of the batch."""
    pixels, hidden, boxes, owners = np.empty_like(views.pixels), np.empty_like(views.hidden), [], []
    count, rows, columns = hidden.shape
    x, y = np.rint(rng.uniform(0.25, 0.75, 2) * (columns, rows)).astype(int)
    for target in np.array([[0, 0, x, y], [x, 0, columns, y], [0, y, x, rows], [x, y, columns, rows]]):  # in cells
        origin = rng.integers(0, (columns, rows) - (target[2:] - target[:2]), endpoint=True)
        source, receivers = target + np.tile(origin - target[:2], 2), rng.permutation(count)
        hidden[receivers, *_slices(target)] = views.hidden[:, *_slices(source)]
        pixels[receivers, *_slices(target * MASK_STRIDE)] = views.pixels[:, *_slices(source * MASK_STRIDE)]
        part, givers = cut_owned(views.boxes, views.owners, source * MASK_STRIDE, min_visibility)
        boxes.append(part.replace(xyxy=part.xyxy + np.tile(target[:2] * MASK_STRIDE, 2)))
        owners.append(receivers[givers])
    order = np.argsort(np.concatenate(owners), kind="stable")
    return Views(pixels, hidden, Boxes.concatenate(boxes)[order], np.concatenate(owners)[order])


def _slices(window: np.ndarray) -> tuple[slice, slice]:
    return slice(window[1], window[3]), slice(window[0], window[2])
