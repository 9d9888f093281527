"""What a dataset holds: counts, sizes, where objects lie, and what CroW would make of it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import centres_of
from crowsight.formats.assemble import is_in_fractions
from crowsight.tiling.blocks import as_blocks
from crowsight.tiling.defaults import choose_tiling
from crowsight.tiling.foreground import dataset_ratio, plan_ratio
from crowsight.tiling.plan import Plan, make_plan

QUANTILES = {"min": 0, "5%": 0.05, "median": 0.5, "95%": 0.95, "max": 1}


@dataclass(frozen=True)
class Counts:
    images: int
    boxes: int
    """Objects: boxes that are not ignored."""
    ignored: int
    classes: dict[str, int]


@dataclass(frozen=True, repr=False)
class Stats(Counts):
    splits: dict[str, Counts]
    objects_per_image: np.ndarray
    labels: np.ndarray
    """Of each object, as are the next three arrays. Those hold NaN where the image's size is needed but unknown."""
    sides: np.ndarray
    """The square root of the area, in pixels."""
    relative_sizes: np.ndarray
    centres: np.ndarray
    """x and y as shares of the image."""
    images_without_size: int
    foreground_ratio: float | None
    foreground_ratio_after: float | None
    plan: Plan | None
    """The frames of known size under the tiling that training would choose."""
    reasons: list[str]

    def __repr__(self) -> str:
        return f"Stats({self.images} images, {self.boxes} boxes, {self.ignored} ignored, classes={self.classes})"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        plain = ("images", "boxes", "ignored", "classes", "foreground_ratio", "foreground_ratio_after")
        return {name: getattr(self, name) for name in plain} | {
            "tile_size": self.plan.settings.tile_size if self.plan else None,
            "tiling": asdict(self.plan.settings) if self.plan else None,
            "splits": {name: asdict(counts) for name, counts in self.splits.items()},
            "empty_images": int((self.objects_per_image == 0).sum()),
            "images_without_size": self.images_without_size,
            "objects_per_image": spread(self.objects_per_image),
            "side": spread(self.sides),
            "relative_size": spread(self.relative_sizes),
        }


def measure(dataset: Dataset) -> Stats:
    """Measure a dataset from its labels alone."""
    objects = dataset.select_boxes(dataset.boxes.is_object)
    has_size = dataset.sizes.min(axis=1) > 0
    in_fractions = is_in_fractions(dataset)[objects.frame_index]
    extents = np.where(has_size[:, None], dataset.sizes, np.nan)[objects.frame_index]
    extents[in_fractions] = 1
    xyxy, areas = objects.boxes.xyxy, np.maximum(objects.boxes.sides, 0).prod(axis=1, dtype=float)

    sized = dataset if has_size.all() else dataset.select(np.flatnonzero(has_size))
    plan, reasons = None, list[str]()
    if len(sized):
        blocks = as_blocks(sized)
        settings, reasons = choose_tiling(blocks.split("train") if "train" in blocks.splits else blocks, {})
        plan = make_plan(blocks, settings)
    return Stats(
        **vars(count(dataset)),
        splits={name: count(dataset.split(name)) for name in dataset.splits},
        objects_per_image=np.diff(objects.offsets),
        labels=objects.boxes.labels,
        sides=np.where(in_fractions, np.nan, np.sqrt(areas)),
        relative_sizes=areas / extents.prod(axis=1),
        centres=centres_of(xyxy) / extents,
        images_without_size=len(dataset) - len(sized),
        foreground_ratio=dataset_ratio(sized) if plan else None,
        foreground_ratio_after=plan_ratio(plan) if plan else None,
        plan=plan,
        reasons=reasons,
    )


def count(dataset: Dataset) -> Counts:
    labels = dataset.boxes.labels[dataset.boxes.is_object]
    classes = dict(zip(dataset.names, np.bincount(labels, minlength=len(dataset.names)).tolist(), strict=True))
    return Counts(len(dataset), len(labels), len(dataset.boxes) - len(labels), classes)


def spread(values: np.ndarray) -> dict[str, float] | None:
    """The quantiles and the mean of the known values; None when there are none."""
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    quantiles = np.quantile(known, list(QUANTILES.values())).tolist()
    return dict(zip(QUANTILES, quantiles, strict=True)) | {"mean": float(known.mean())}
