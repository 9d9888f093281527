"""Which images of a dataset to score."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from crowsight.analysis.spatial_split import named_cells
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log


def scored_frames(dataset: Dataset, split: str | None, detectors: Iterable[object]) -> np.ndarray:
    """For each frame, whether it is scored. A run that held out images is scored on those."""
    splits = np.array([frame.split for frame in dataset.frames])
    if _may_have_held_out(dataset, split):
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


def held_out_parts(
    dataset: Dataset, split: str | None, detectors: Iterable[object]
) -> tuple[Dataset, np.ndarray] | None:
    """Where runs held out parts of these images: the dataset within those parts, and which frames have any."""
    if not _may_have_held_out(dataset, split):
        return None
    names = {frame.file_name for frame in dataset.frames}
    runs = [cells for each in detectors if (cells := named_cells(_held_out_names(each))) and cells.keys() <= names]
    if not runs:
        return None
    from crowsight.formats.gis.labelled import restrict_to_windows

    for cells in runs:
        nowhere = np.zeros((0, 4))
        dataset = dataset.with_frames(
            restrict_to_windows(f, boxes, cells.get(f.file_name, nowhere)) for f, boxes in dataset
        )
    if not dataset.boxes.is_object.any():
        raise CrowsightError("These runs held out different parts of the images. Compare them on data that none saw.")
    log.info("Scoring the parts that training held out. For all that is labelled, pass --split all.")
    return dataset, np.array([f.labelled_area is None or not f.labelled_area.is_empty for f in dataset.frames])


def _may_have_held_out(dataset: Dataset, split: str | None) -> bool:
    """Training holds out unless it finds both splits; given `val` alone, it trains on most of that."""
    return split in (None, "val") and not {"train", "val"} <= set(dataset.splits)


def _held_out(dataset: Dataset, detector: object) -> np.ndarray | None:
    """The frames that a run set aside, if it is a run on this dataset."""
    names = set(_held_out_names(detector))
    if not names or not names <= {frame.file_name for frame in dataset.frames}:
        return None
    return np.array([frame.file_name in names and frame.split != "test" for frame in dataset.frames])


def _held_out_names(detector: object) -> list[str]:
    if not isinstance(path := getattr(detector, "path", detector), str | Path):
        return []
    path = Path(path).expanduser()
    if not (path.is_dir() or path.suffix == ".safetensors"):
        return []
    from crowsight.training.run_folder import RunFolder

    folder = path if path.is_dir() else path.parent
    record = RunFolder(folder.parent if folder == RunFolder(folder.parent).epochs else folder).read_record()
    return record.held_out if record else []
