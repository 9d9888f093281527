"""A plan as a dataset of image files, for other people's trainers."""

import json
import posixpath
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.card import Bands
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.files import check_free
from crowsight.core.progress import Progress
from crowsight.core.threads import core_count, map_ahead
from crowsight.formats.save import input_folders, save_dataset
from crowsight.images.bands import measure_bands, parse_bands
from crowsight.images.encode import LONGEST_JPEG_SIDE, encode
from crowsight.images.header import file_kind, open_photo, orientation
from crowsight.images.pixels import resize
from crowsight.images.read import RGB, frame_path, read_frame
from crowsight.tiling.plan import Plan
from crowsight.tiling.settings import ExportSettings

MANIFEST = "tiles.jsonl"
_PIXELS_AT_ONCE = 500_000_000


def sample_labels(plan: Plan, pieces: Iterable[tuple[Boxes, np.ndarray]]) -> Dataset:
    """One frame for each sample, named as DOTA names its tiles: `image__scale__left___top`. Decodes nothing.

    `pieces` are boxes with the index of each one's sample.
    """
    parts, samples = zip(*pieces, strict=True)
    sources = [plan.dataset.frames[index] for index in plan.frame_index]
    scales = plan.frame_sides.max(axis=1) / plan.dataset.sizes.max(axis=1)[plan.frame_index]
    return replace(
        plan.dataset,
        frames=list(map(_sample_frame, sources, plan.windows.tolist(), scales.tolist(), plan.is_tile)),
        boxes=Boxes.concatenate(parts, plan.dataset.names),
        frame_index=np.concatenate(samples),
        notes=(),
    )


def export_samples(
    plan: Plan, labels: Dataset, out: Path, format: str, settings: ExportSettings, overwrite: bool = False
) -> None:
    """Write the plan's images with `labels`, one frame of which belongs to each sample."""
    sources = plan.dataset.frames
    if not len(plan):
        raise CrowsightError(f"No tile of {plan.dataset.source or 'the dataset'} holds an object; nothing to write.")
    check_free(out, overwrite, input_folders(plan.dataset))
    bands = measure_bands(sources, parse_bands(settings.bands) if settings.bands else None)
    if len(bands.order) != 3:
        raise CrowsightError(
            f"Tiles hold three bands, but {sources[0].path} would give {len(bands.order)}. Choose with --bands 1,2,3."
        )
    suffixes = [_suffix(source, settings.image_format) for source in sources]
    frames = [
        replace(frame, file_name=frame.file_name + (suffixes[source] if longest <= LONGEST_JPEG_SIDE else ".png"))
        for frame, source, longest in zip(labels.frames, plan.frame_index, plan.sides.max(axis=1), strict=True)
    ]

    def write_images(folder: Path, paths: Sequence[Path]) -> None:
        _write_images(replace(plan, bands=bands), paths, settings.quality)
        _write_manifest(plan, folder, paths)

    save_dataset(replace(labels, frames=frames), out, format, overwrite=overwrite, write_images=write_images)


def _sample_frame(source: Frame, window: list[int], scale: float, is_tile: bool) -> Frame:
    x1, y1, x2, y2 = window
    left, top = (round(start * scale) for start in source.origin or (0, 0))
    place = f"{left + x1}___{top + y1}" if is_tile or source.origin else "frame"
    meta = {key: value for key, value in source.meta.items() if isinstance(value, str | int | float)}
    if isinstance(gsd := meta.get("gsd"), float):
        meta["gsd"] = gsd / scale
    name = f"{posixpath.splitext(source.file_name)[0]}__{round(scale, 3):g}__{place}"
    return Frame(name, None, x2 - x1, y2 - y1, source.split, meta=meta)


def _write_manifest(plan: Plan, folder: Path, paths: Sequence[Path]) -> None:
    """For each file, its source image and its window in that image's own pixels."""
    windows = plan.windows * np.tile(plan.dataset.sizes[plan.frame_index] / plan.frame_sides, 2)
    windows += np.tile([frame.origin or (0, 0) for frame in plan.dataset.frames], 2)[plan.frame_index]
    windows /= np.tile([frame.zoom for frame in plan.dataset.frames], 2)[plan.frame_index]
    with (folder / MANIFEST).open("w", encoding="utf-8") as manifest:
        for path, index, window in zip(paths, plan.frame_index, windows.round(3).tolist(), strict=True):
            source, file = plan.dataset.frames[index], "/".join(path.parts[len(folder.parts) :])
            row = {"file": file, "split": source.split, "source_image": source.file_name, "window": window}
            print(json.dumps(row), file=manifest)


def _suffix(source: Frame, image_format: str) -> str:
    if image_format == "auto":
        return ".jpg" if file_kind(frame_path(source)) == "jpeg" else ".png"
    return f".{image_format}"


def _write_images(plan: Plan, paths: Sequence[Path], quality: int) -> None:
    def write_frame(samples: np.ndarray) -> int:
        source = plan.dataset.frames[plan.frame_index[samples[0]]]
        decoded = pixels = read_frame(source, plan.bands)
        for index in samples:
            (width, height), (x1, y1, x2, y2) = plan.frame_sides[index].tolist(), plan.windows[index]
            if pixels.array.shape[:2] != (height, width):
                pixels = resize(decoded, width, height)
            is_unchanged = pixels is decoded and (x2 - x1, y2 - y1) == (width, height)
            if is_unchanged and _can_copy(source, plan.bands, paths[index].suffix):
                shutil.copyfile(frame_path(source), paths[index])
            else:
                paths[index].write_bytes(encode(pixels.array[y1:y2, x1:x2], paths[index].suffix, quality))
        return len(samples)

    order = np.argsort(plan.frame_index, kind="stable")
    by_frame = np.split(order, np.flatnonzero(np.diff(plan.frame_index[order])) + 1)
    largest = max(plan.dataset.sizes.prod(axis=1).max(), plan.frame_sides.prod(axis=1).max())
    threads = int(np.clip(_PIXELS_AT_ONCE // largest, 1, core_count()))
    with Progress("Writing tiles", len(plan)) as progress:
        for written in map_ahead(write_frame, by_frame, threads, ahead=8 * threads):
            progress.advance(written)


def _can_copy(source: Frame, bands: Bands, suffix: str) -> bool:
    """Whether the file itself shows these pixels to any reader, which spares a JPEG a second compression."""
    if suffix != ".jpg" or bands != RGB or source.origin or file_kind(frame_path(source)) != "jpeg":
        return False
    with open_photo(frame_path(source)) as image:
        return image.mode == "RGB" and orientation(image) == 1
