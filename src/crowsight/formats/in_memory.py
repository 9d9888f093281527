"""Labels that a program built, and that so passed no reader."""

from dataclasses import replace

import numpy as np

from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.images.read import image_size


def completed(dataset: Dataset) -> Dataset:
    """As a reader would leave it: with finite boxes, and the size of each image that is there."""
    broken = np.flatnonzero(~np.isfinite(dataset.boxes.xyxy).all(axis=1))
    if len(broken):
        name, corners = dataset.frames[dataset.frame_index[broken[0]]].file_name, dataset.boxes.xyxy[broken[0]]
        raise CrowsightError(f"{name} has the box {corners.tolist()}; expected finite numbers. Correct or remove it.")
    return dataset if dataset.sizes.all() else replace(dataset, frames=list(map(_sized, dataset.frames)))


def _sized(frame: Frame) -> Frame:
    if frame.path is None or (frame.width and frame.height):
        return frame
    width, height = image_size(frame.path)
    return replace(frame, width=width, height=height)
