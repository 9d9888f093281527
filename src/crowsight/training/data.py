"""The frames to train and validate on, checked before any long work."""

import hashlib
import os
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crowsight.analysis.check_labels import check_labels
from crowsight.analysis.spatial_split import hold_out_cells, needs_spatial_split
from crowsight.analysis.split import hold_out
from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import clip
from crowsight.core.progress import log, track
from crowsight.core.threads import map_ahead
from crowsight.formats.in_memory import completed
from crowsight.images.blocks import seekable
from crowsight.images.header import is_windowed
from crowsight.images.photo import is_whole_jpeg
from crowsight.images.read import check_frame_size, frame_path, image_size, verify_image
from crowsight.tiling.blocks import as_blocks
from crowsight.tiling.cut import is_labelled

_HELD_OUT_SHARE = 0.15
_MOST_DECODED = 1000
"""In a larger split, a JPEG that is not cut short passes, and any damage inside it stops the first epoch."""


@dataclass(frozen=True)
class TrainingData:
    train: Dataset
    val: Dataset
    held_out: list[str]
    """The validation images, or parts of images, if they were taken from the training data."""
    fingerprint: str
    """Changes with the labels, the images or the split, but not when the dataset moves."""

    @property
    def metres_per_pixel(self) -> float | None:
        known = [frame.meta["metres_per_pixel"] for frame in self.train.frames if frame.meta.get("metres_per_pixel")]
        return statistics.median(known) if len(known) == len(self.train) else None


def prepare_data(dataset: Dataset, seed: int, max_side: int | None = None) -> TrainingData:
    source = dataset.source or "The dataset"
    if not dataset.boxes.is_object.any():
        raise CrowsightError(f"{source} has {len(dataset)} images, but no labelled objects to learn from.")
    divided, held_out = _split(dataset, seed, max_side)
    digest = hashlib.sha256(repr(dataset.names).encode())
    train, val = _checked(divided, "train", digest), _checked(divided, "val", digest)
    for part, purpose in ((train, "training"), (val, "validation")):
        if not _has_usable_objects(part):
            raise CrowsightError(
                f"{source} has no labelled object of over a pixel among its {len(part)} {purpose} images. "
                "Label some, or make a new split with `crowsight split`."
            )
    _report_faulty_labels(dataset)
    return TrainingData(_without_inverted_boxes(train), val, held_out, digest.hexdigest())


def _split(dataset: Dataset, seed: int, max_side: int | None) -> tuple[Dataset, list[str]]:
    """The frames of `train` and `val`, with rasters in blocks, and the names of what was held out."""
    if "train" not in dataset.splits:
        frames = [f if f.split in ("val", "test") else replace(f, split="train") for f in dataset.frames]
        dataset = replace(dataset, frames=frames)
    if {"train", "val"} <= set(dataset.splits):
        return as_blocks(completed(_in_splits(dataset, "train", "val")), max_side), []
    dataset = completed(_in_splits(dataset, "train") or _in_splits(dataset, "val") or dataset)
    if dataset.boxes.is_object.any() and needs_spatial_split(dataset):
        divided, names = hold_out_cells(dataset, _HELD_OUT_SHARE, seed, max_side)
        counts = divided.split("val").boxes.is_object.sum(), dataset.boxes.is_object.sum()
        log.info("Too few images to spare some for validation: holding out blocks with %d of %d objects.", *counts)
        return divided, names
    divided = hold_out(dataset, _HELD_OUT_SHARE, seed)
    names = [frame.file_name for frame in divided.split("val").frames]
    log.info("The data has no split into train and val: holding out %d of %d images.", len(names), len(divided))
    return as_blocks(divided, max_side), names


def _in_splits(dataset: Dataset, *splits: str) -> Dataset:
    return dataset.select([index for index, frame in enumerate(dataset.frames) if frame.split in splits])


def _checked(divided: Dataset, split: str, digest: "hashlib._Hash") -> Dataset:
    dataset = _in_splits(divided, split)
    check = partial(_check_image, decode=len(dataset) <= _MOST_DECODED)
    stamps = track(map_ahead(check, dataset.frames), f"Checking {split} images", len(dataset))
    for frame, stamp in zip(dataset.frames, stamps, strict=True):
        digest.update(repr((frame.file_name, frame.origin, frame.width, frame.height)).encode() + stamp)
        digest.update(b"" if frame.labelled_area is None else frame.labelled_area.wkb)
    for array in (dataset.boxes.xyxy, dataset.boxes.labels, dataset.boxes.ignore, dataset.frame_index):
        digest.update(array.tobytes())
    return dataset


def _check_image(frame: Frame, decode: bool) -> bytes:
    """Returns a few bytes that stand for its file."""
    path = frame_path(frame)
    if decode or not is_whole_jpeg(path):
        verify_image(seekable(path) if frame.origin and is_windowed(path) else path)
    if frame.origin is None:
        check_frame_size(frame, *image_size(path))
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size // 2)
        return size.to_bytes(8) + file.read(4096)


def _report_faulty_labels(dataset: Dataset) -> None:
    by_kind = defaultdict(list)
    for finding in check_labels(dataset):
        by_kind[finding.kind].append(finding.message)
    for kind, messages in by_kind.items():
        log.warning("Warning: %s (%d; `crowsight check` lists them). %s", kind, len(messages), messages[0])


def _without_inverted_boxes(dataset: Dataset) -> Dataset:
    """An inverted box marks something, though not reliably: it becomes neither object nor background."""
    boxes = dataset.boxes
    ordered = np.sort(boxes.xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    ignore = np.where((boxes.sides < 0).any(axis=1), Ignore.REGION, boxes.ignore)
    return replace(dataset, boxes=boxes.replace(xyxy=ordered, ignore=ignore))


def _has_usable_objects(dataset: Dataset) -> bool:
    inside = clip(dataset.boxes.xyxy, np.pad(dataset.sizes, ((0, 0), (2, 0)))[dataset.frame_index])
    return bool((dataset.boxes.is_object & is_labelled(inside, inside, 0)).any())
