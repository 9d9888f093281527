"""VisDrone's treatment of ignore regions, down to its rounding."""

import numpy as np

from crowsight.core.boxes import ANY_CLASS
from crowsight.evaluation.rows import Rows


def under_regions(rows: Rows, objects: Rows, frame_sizes: np.ndarray) -> np.ndarray:
    """Which rows have half their pixels or more under the union of their frame's ignore regions."""
    regions = objects[objects.label == ANY_CLASS]
    limits = np.where(frame_sizes > 0, frame_sizes, np.inf)
    corner, sides = _whole_pixels(regions.xyxy)
    # The toolkit paints from column x to x + w inclusive, counting from 1, and so one pixel more than the region.
    painted = np.minimum(np.stack([corner - 1, corner + sides], axis=1), limits[regions.frame, None])
    corner, sides = _whole_pixels(rows.xyxy)
    corner = np.minimum(corner, limits[rows.frame])

    covered = np.zeros(len(rows))
    row_offsets, region_offsets = (np.searchsorted(each.frame, np.arange(len(limits) + 1)) for each in (rows, regions))
    for frame in np.unique(regions.frame):
        here = slice(*row_offsets[frame : frame + 2])
        frame_regions = painted[slice(*region_offsets[frame : frame + 2])]
        # The regions' edges cut the frame into cells that are painted wholly or not at all: a mask of a few entries.
        (in_columns, widths), (in_rows, heights) = (
            _cells(frame_regions[:, :, axis], corner[here, axis], sides[here, axis]) for axis in (0, 1)
        )
        covered[here] = (widths @ (in_columns.T @ in_rows) * heights).sum(axis=1)
    return covered >= 0.5 * sides[:, 0] * sides[:, 1]


def _whole_pixels(xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rounded = np.maximum(np.floor(np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]) + 0.5), 1)
    return rounded[:, :2], rounded[:, 2:]


def _cells(region_spans: np.ndarray, start: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: which cells each region covers, and how much of each box lies in each cell."""
    edges = np.unique(region_spans)
    covers = (region_spans[:, :1] <= edges[:-1]) & (edges[1:] <= region_spans[:, 1:])
    return covers, np.diff(np.clip(edges, start[:, None], (start + length)[:, None]), axis=1)
