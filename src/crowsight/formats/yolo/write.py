"""Writing YOLO text as Ultralytics reads it: `images/SPLIT`, `labels/SPLIT` and `data.yaml`."""

from pathlib import Path

import numpy as np
import yaml

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import centres_of
from crowsight.formats.assemble import is_in_fractions
from crowsight.formats.writing import as_lines, by_frame, write_labels

IMAGE_FOLDER = "images/{split}"
KEEPS_SUBFOLDERS = False
HOLDS = frozenset[str]()


def write(dataset: Dataset, folder: Path) -> list[str]:
    objects = dataset.select_boxes(dataset.boxes.is_object)
    corners = _fractions(objects)
    # One number outside 0 to 1 makes Ultralytics drop the whole image.
    inside = corners.clip(0, 1)
    usable = np.all((corners[:, :2] <= corners[:, 2:]) & (corners[:, :2] <= 1) & (corners[:, 2:] >= 0), axis=1)
    centres_and_sides = np.hstack([centres_of(inside), inside[:, 2:] - inside[:, :2]])
    lines = as_lines("%d %.8f %.8f %.8f %.8f\n", np.column_stack([objects.boxes.labels, centres_and_sides])[usable])
    for frame, text in by_frame(objects.select_boxes(usable), lines):
        write_labels(folder / "labels" / frame.split, frame, ".txt", text)

    # Without `path`, the splits are sought beside the file, wherever the folder is moved.
    splits = {split: f"images/{split}" for split in dataset.splits} or {"train": "images"}
    config = {"train": None, "val": None, **splits, "names": dict(enumerate(dataset.names))}
    (folder / "data.yaml").write_bytes(yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
    notes = []
    if clipped := (usable & (np.abs(inside - corners) > 1e-6).any(axis=1)).sum():
        notes.append(f"yolo cannot hold boxes that reach outside their image: {clipped:,} were clipped to it.")
    if not usable.all():
        notes.append(f"yolo cannot hold boxes that are inverted or off the image: {(~usable).sum():,} were left out.")
    if not {"train", "val"} <= splits.keys():
        notes.append("Ultralytics trains only with both train and val in data.yaml. `crowsight split` makes them.")
    return notes


def _fractions(dataset: Dataset) -> np.ndarray:
    sizes = dataset.sizes.astype(float)
    sizes[is_in_fractions(dataset)] = 1
    unknown = (sizes == 0).any(axis=1)[dataset.frame_index]
    if unknown.any():
        raise CrowsightError(
            f"yolo stores boxes as fractions of their image, but the size of "
            f"{dataset.frames[dataset.frame_index[unknown][0]].file_name} is unknown, as the image is missing or "
            "unreadable. Put the images with the labels, or choose another format."
        )
    return dataset.boxes.xyxy / np.tile(sizes, 2)[dataset.frame_index]
