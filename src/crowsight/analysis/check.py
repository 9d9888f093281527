"""Everything that can be wrong with a dataset, in its labels and in its images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crowsight.analysis.check_labels import check_labels
from crowsight.analysis.findings import Finding
from crowsight.analysis.twins import first_twins
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log, track
from crowsight.core.threads import map_ahead
from crowsight.formats.load import load_dataset
from crowsight.images.read import image_size, verify_image


def check(data: Dataset | str | Path, format: str | None = None, **layers: Any) -> list[Finding]:
    """List a dataset's faults. Given a path, rows that cannot be read are listed too, instead of raising."""
    faults: list[str] = []
    dataset = data if isinstance(data, Dataset) else load_dataset(data, format, on_fault=faults.append, **layers)
    for note in () if isinstance(data, Dataset) else dataset.notes:
        log.info(note)
    return [*(Finding("broken label", fault) for fault in faults), *check_labels(dataset), *_check_images(dataset)]


def _check_images(dataset: Dataset) -> Iterator[Finding]:
    paths = list(dict.fromkeys(frame.path for frame in dataset.frames if frame.path))
    outcomes = dict(zip(paths, track(map_ahead(_measure, paths), "Checking images", len(paths)), strict=True))
    seen: dict[int, dict[str, Frame]] = {}
    for frame, first in zip(dataset.frames, first_twins(dataset.frames), strict=True):
        if frame.path is None:
            continue
        size = outcomes[frame.path]
        if isinstance(size, str):
            yield Finding("unreadable image", size, frame.path)
            continue
        if frame.origin is None and frame.width and size != (frame.width, frame.height):
            found = f"the labels say {frame.width} x {frame.height} px, but {frame.path} is {size[0]} x {size[1]}."
            yield Finding.of("wrong size", frame, found)
        twins = seen.setdefault(first, {})
        if twin := twins.get(frame.split):
            yield Finding.of("duplicate image", frame, f"is the same image as {twin.path}.")
        elif twin := next(iter(twins.values()), None):
            found = f"is in {frame.split or 'no split'}, and the same image as {twin.path} in {twin.split or 'none'}."
            yield Finding.of("shared between splits", frame, found)
        twins.setdefault(frame.split, frame)


def _measure(path: Path) -> tuple[int, int] | str:
    """The image's size, or what is wrong with it."""
    try:
        verify_image(path)
        return image_size(path)
    except CrowsightError as error:
        return str(error)
