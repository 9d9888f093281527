"""Writing a dataset in any format."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.files import atomic_folder, check_free
from crowsight.core.progress import log, track
from crowsight.core.threads import map_ahead
from crowsight.formats.assemble import require_pixels
from crowsight.formats.losses import losses
from crowsight.formats.registry import FORMATS, WRITABLE, Writer
from crowsight.formats.tree import OUTPUT_MARKER, suffix_of, without_layout
from crowsight.formats.visdrone import OTHERS
from crowsight.images.read import IMAGE_SUFFIXES

_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*/\\\x85\u2028\u2029\ud800-\udfff]')
_MAX_STEM_BYTES = 200


def save_dataset(
    dataset: Dataset,
    out: str | Path,
    format: str = "coco",
    *,
    overwrite: bool = False,
    write_images: Callable[[Path, Sequence[Path]], object] | None = None,
) -> list[str]:
    """Write labels and images to a folder, whole or not at all. Logs and returns what the format could not hold.

    The images are copied, unless `write_images` makes them: it gets the folder being written, and a path a frame.
    """
    check_choice("output format", format, WRITABLE)
    out, writer = Path(out), FORMATS[format].writer
    is_in_source = _check_output(dataset, out, overwrite)
    if format != "yolo":
        require_pixels(dataset)
    if dataset.is_partly_labelled:
        from crowsight.formats.gis.labelled import areas_as_regions

        dataset = areas_as_regions(dataset)
    frames = _safely_named(dataset.frames, writer, copies=not write_images)
    if write_images:  # new pixels, on which boxes that are kept aside would lie in the wrong place
        frames = [replace(frame, meta={k: v for k, v in frame.meta.items() if k != OTHERS}) for frame in frames]
    with atomic_folder(out) as folder:
        paths = [folder / _image_folder(writer, frame.split) / frame.file_name for frame in frames]
        for parent in {path.parent for path in paths}:
            parent.mkdir(parents=True, exist_ok=True)
        if write_images:
            frames = [replace(frame, path=path) for frame, path in zip(frames, paths, strict=True)]
        if is_in_source:
            (folder / OUTPUT_MARKER).touch()
        written = replace(dataset, frames=frames)
        notes = writer.write(written, folder) + losses(written, format, writer.HOLDS)
        if write_images:
            write_images(folder, paths)
        else:
            notes += _copy_images(frames, paths)
    pairs = zip(dataset.frames, frames, strict=True)
    if renamed := [(old.file_name, new.file_name) for old, new in pairs if not new.file_name.startswith(old.file_name)]:
        old_name, new_name = renamed[0]
        notes.append(f"{len(renamed):,} images were renamed to suit the layout, such as {old_name!r} to {new_name!r}.")
    for note in notes:
        log.warning(note)
    return notes


def input_folders(dataset: Dataset) -> list[Path | None]:
    """What no output may replace: the folders of a dataset's files, and the files that its links lead to."""
    sources = [path for frame in dataset.frames for path in (frame.path, frame.label_file) if path]
    return [dataset.source, *{path.parent for path in sources}, *filter(Path.is_symlink, sources)]


def _check_output(dataset: Dataset, out: Path, overwrite: bool) -> bool:
    """Refuse an output that would replace any part of the source. Returns whether it lies inside the source."""
    check_free(out, overwrite, input_folders(dataset))
    if out.suffix.lower() in (".json", ".csv", ".xml", ".yaml"):
        raise CrowsightError(f"{out} is named like a file, but a dataset is a folder. Try --out {out.with_suffix('')}.")
    is_in_source = bool(dataset.source and out.resolve().is_relative_to(dataset.source.resolve()))
    if is_in_source and out.is_dir() and any(out.iterdir()) and not (out / OUTPUT_MARKER).exists():
        raise CrowsightError(f"{out} is a part of {dataset.source}, which is never changed. Choose another output.")
    return is_in_source


def _image_folder(writer: Writer, split: str) -> Path:
    return Path(writer.IMAGE_FOLDER.format(split=split, split_or_images=split or "images").lstrip("/"))


def _safely_named(frames: Sequence[Frame], writer: Writer, copies: bool) -> list[Frame]:
    """Frames whose names cannot leave their folder, nor share a label file on any file system."""
    named, repeats = [], dict[tuple[str, str], int]()
    for frame in frames:
        name, suffix = frame.file_name.replace("\\", "/"), suffix_of(frame.file_name)
        name, suffix = (name[: -len(suffix)], name[-len(suffix) :]) if suffix in IMAGE_SUFFIXES else (name, ".jpg")
        if frame.path and (copies or not frame.file_name.endswith(suffix)):
            suffix = frame.path.suffix
        parts = (name if writer.KEEPS_SUBFOLDERS else without_layout(name)).split("/")
        leaves = name.startswith("/") or name[1:2] == ":" or ".." in parts
        parts = [_safe(part) for part in (parts[-1:] if leaves else parts) if part not in ("", ".")] or ["image"]
        stem = base = "/".join(parts) if writer.KEEPS_SUBFOLDERS else _safe("_".join(parts))
        split = frame.split and _safe(frame.split)
        place = split if "{" in writer.IMAGE_FOLDER else ""
        while (place, stem.lower()) in repeats:
            repeats[place, base.lower()] += 1
            stem = f"{base}-{repeats[place, base.lower()]}"
        repeats[place, stem.lower()] = 1
        named.append(replace(frame, file_name=stem + suffix, split=split))
    return named


def _safe(part: str) -> str:
    part = _UNSAFE.sub("_", part).encode()[-_MAX_STEM_BYTES:].decode(errors="ignore").strip()
    return re.sub(r"^\.", "_", part) or "_"


def _copy_images(frames: Sequence[Frame], paths: Sequence[Path]) -> list[str]:
    for frame in frames:
        if frame.origin is not None:
            raise CrowsightError(f"{frame.file_name} is a block of a raster. Cut it out with `crowsight tile`.")
        if frame.path and frame.path.suffix.lower() == ".vrt":
            raise CrowsightError(
                f"{frame.path} only points to other files. Save it as a GeoTIFF, or use `crowsight tile`."
            )
    pairs = [(frame.path, path) for frame, path in zip(frames, paths, strict=True) if frame.path]
    list(track(map_ahead(lambda pair: shutil.copyfile(*pair), pairs, ahead=64), "Copying images", len(pairs)))
    missing = [frame.file_name for frame in frames if not frame.path]
    return (
        [f"{len(missing):,} images were not found, such as {missing[0]}; their labels were written."] if missing else []
    )
