"""The rules in which the benchmarks' own scorers differ."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, check_choice

# The scorers build their grids like this, and the rounding decides exact ties: the ninth IoU is 0.8999999999999999.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
COCO_RECALLS = tuple(np.linspace(0, 1, 101))
ELEVEN_RECALLS = tuple(np.linspace(0, 1, 11))

Integration = tuple[float, ...] | Literal["envelope", "trapezoid"]
"""How a precision-recall curve becomes AP: samples at these recalls, or an exact area."""


@dataclass(frozen=True)
class Protocol:
    name: str
    integration: Integration
    cap: int | None = None
    """The detections kept of each image and class."""
    cap_across_classes: bool = False
    """The cap takes an image's first detections in file order, whatever their class."""
    best_object_only: bool = False
    """A detection gets the object that it overlaps most, or none if that one is taken."""
    strict: bool = False
    """An IoU equal to the threshold is too low."""
    inclusive_pixels: bool = False
    """A box is one pixel wider and higher than the difference of its corners."""
    masks_regions: bool = False
    """Ignore regions delete the objects and detections that they half cover, before anything else."""
    counts_crowds: bool = False
    """Crowds are in the denominator of recall, although nothing can find them."""
    weighs_classes: bool = False
    """The mean weighs each class by the number of images that hold it."""


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("coco", COCO_RECALLS, cap=100),
        # VOC's inclusive pixels became continuous coordinates when its files were read.
        Protocol("voc", "envelope", best_object_only=True),
        Protocol("voc07", ELEVEN_RECALLS, best_object_only=True),
        Protocol(
            "visdrone",
            "envelope",
            cap=500,
            cap_across_classes=True,
            masks_regions=True,
            counts_crowds=True,
            weighs_classes=True,
        ),
        Protocol("dota", ELEVEN_RECALLS, best_object_only=True, strict=True, inclusive_pixels=True),
        Protocol("yolov3-study", "trapezoid", best_object_only=True, strict=True),
    )
}
_PROTOCOL_OF_FORMAT = {"voc": "voc", "visdrone": "visdrone", "dota": "dota", "yolo-csv": "yolov3-study"}


def choose_protocol(truth: Dataset, name: str | None) -> Protocol:
    """The named protocol, or the one that belongs to the dataset's format."""
    name = name or _PROTOCOL_OF_FORMAT.get(truth.format, "coco")
    check_choice("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def choose_cap(truth: Dataset, protocol: Protocol, max_detections: int | None) -> int | None:
    """The cap to score with, or None for none. A `max_detections` of 0 asks for none."""
    if max_detections is not None:
        if max_detections < 0:
            raise CrowsightError(f"--max-detections is {max_detections}; it must be at least 1, or 0 for no cap.")
        return max_detections or None
    most_objects = np.bincount(truth.frame_index[truth.boxes.is_object]).max(initial=0)
    return None if protocol.name == "coco" and most_objects > protocol.cap else protocol.cap
