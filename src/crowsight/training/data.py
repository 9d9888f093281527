"""The frames to train and validate on, checked before any long work."""

import hashlib
import os
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from crowsight.analysis.check_labels import check_labels
from crowsight.analysis.split import hold_out
from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import clip
from crowsight.core.progress import log, track
from crowsight.core.threads import map_ahead
from crowsight.images.read import check_frame_size, frame_path, image_size, verify_image
from crowsight.tiling.cut import is_labelled

_HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class TrainingData:
    train: Dataset
    val: Dataset
    held_out: list[str]
    """The validation images, if they were taken from the training data."""
    fingerprint: str
    """Changes with the labels, the images or the split, but not when the dataset moves."""

    @property
    def metres_per_pixel(self) -> float | None:
        known = [frame.meta["metres_per_pixel"] for frame in self.train.frames if frame.meta.get("metres_per_pixel")]
        return statistics.median(known) if len(known) == len(self.train) else None


def prepare_data(dataset: Dataset, seed: int) -> TrainingData:
    source = dataset.source or "The dataset"
    if not dataset.boxes.is_object.any():
        raise CrowsightError(f"{source} has {len(dataset)} images, but no labelled objects to learn from.")
    train, val, held_out = _split(dataset, seed)
    digest = hashlib.sha256(repr(dataset.names).encode())
    train, val = _checked(train, "training", digest), _checked(val, "validation", digest)
    for part, purpose in ((train, "training"), (val, "validation")):
        if not _has_usable_objects(part):
            raise CrowsightError(
                f"{source} has no labelled object of over a pixel among its {len(part)} {purpose} images. "
                "Label some, or make a new split with `crowsight split`."
            )
    _report_faulty_labels(dataset)
    return TrainingData(_without_inverted_boxes(train), val, held_out, digest.hexdigest())


def _split(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset, list[str]]:
    if "train" in dataset.splits:
        train = dataset.split("train")
    else:
        train = dataset.select([i for i, frame in enumerate(dataset.frames) if frame.split not in ("val", "test")])
    if len(train) and "val" in dataset.splits:
        return train, dataset.split("val"), []
    divided = hold_out(train if len(train) else dataset, _HELD_OUT_SHARE, seed)
    val = divided.split("val")
    log.info("The data has no split into train and val: holding out %d of %d images.", len(val), len(divided))
    return divided.split("train"), val, [frame.file_name for frame in val.frames]


def _checked(dataset: Dataset, purpose: str, digest: "hashlib._Hash") -> Dataset:
    frames = []
    for frame, stamp in track(map_ahead(_check_image, dataset.frames), f"Checking {purpose} images", len(dataset)):
        frames.append(frame)
        digest.update(repr((frame.file_name, frame.origin, frame.width, frame.height)).encode() + stamp)
    for array in (dataset.boxes.xyxy, dataset.boxes.labels, dataset.boxes.ignore, dataset.frame_index):
        digest.update(array.tobytes())
    return replace(dataset, frames=frames)


def _check_image(frame: Frame) -> tuple[Frame, bytes]:
    """The frame with its size known, and a few bytes that stand for its file."""
    path = frame_path(frame)
    verify_image(path)
    if frame.origin is None:
        width, height = image_size(path)
        check_frame_size(frame, width, height)
        frame = replace(frame, width=width, height=height)
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size // 2)
        return frame, size.to_bytes(8) + file.read(4096)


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
