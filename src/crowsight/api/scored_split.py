"""Which images of a dataset to score."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log


def scored_frames(dataset: Dataset, split: str | None, detectors: Iterable[object]) -> np.ndarray:
    """For each frame, whether it is scored. Without `val`, a run is scored on the images that it held out."""
    splits = np.array([frame.split for frame in dataset.frames])
    if "val" not in dataset.splits and split in (None, "val"):
        held_out = [mask for detector in detectors if (mask := _held_out(dataset, detector)) is not None]
        if held_out:
            unseen = np.logical_and.reduce(held_out)
            if not unseen.any():
                raise CrowsightError("These runs held out different images. Compare them on a --split that none saw.")
            log.info("Scoring the %d images that training held out. For all of them, pass --split all.", unseen.sum())
            return unseen
    if split is None and len(dataset.splits) > 1:
        split = next((name for name in ("val", "test") if name in dataset.splits), None)
        if split is None:
            raise CrowsightError(
                f"{dataset.source} has no val split. Pass --split: {', '.join(dataset.splits)} or all."
            )
    split = split or ("val" if "val" in dataset.splits else "all")
    if split not in (*dataset.splits, "all"):
        dataset.split(split)  # Raises, naming the splits that there are.
    return splits == split if split in dataset.splits else np.ones(len(dataset), bool)


def _held_out(dataset: Dataset, detector: object) -> np.ndarray | None:
    """The frames that a run set aside, if it is a run on this dataset."""
    if not isinstance(path := getattr(detector, "path", detector), str | Path):
        return None
    path = Path(path).expanduser()
    if not (path.is_dir() or path.suffix == ".safetensors"):
        return None
    from crowsight.training.run_folder import RunFolder

    record = RunFolder(path if path.is_dir() else path.parent).read_record()
    names = set(record.held_out if record else ())
    if not names or not names <= {frame.file_name for frame in dataset.frames}:
        return None
    return np.array([frame.file_name in names and frame.split != "test" for frame in dataset.frames])
