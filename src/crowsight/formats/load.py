"""Opening a dataset as it is."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.model_file import MODEL_FILE
from crowsight.core.settings import flag_for, make_settings
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.registry import FORMATS
from crowsight.formats.sniff import likely_text_labels
from crowsight.formats.splits import split_named
from crowsight.formats.tree import IMAGE_FOLDERS, Tree

_NAMED_LIKE_LABELS = re.compile(r"annotation|label|instances", re.IGNORECASE)
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def load_dataset(
    path: str | Path, format: str | None = None, *, on_fault: Callable[[str], object] | None = None, **layers: Any
) -> Dataset:
    """Read a dataset's folder or annotation file, finding its format, splits and images.

    A broken row or an unknown class raises `CrowsightError`. With `on_fault`, each such message goes there instead,
    and the row is left out. Further keywords are the fields of `LayerSettings`, for labels in map layers.
    """
    path = Path(path).expanduser()
    if format is not None:
        check_choice("format", format, FORMATS)
    if not (path.is_dir() or path.is_file()):
        raise CrowsightError(f"{path} does not exist. Name a dataset's folder or its annotation file.")
    tree = Tree(path, on_fault)
    tree.layers = make_settings(LayerSettings, layers)
    if tree.layers != LayerSettings():
        if format not in (None, "gis"):
            raise CrowsightError(f"{flag_for(next(iter(layers)))} is for map layers, not for {format}.")
        format = "gis"
    found = {name: files for name in ([format] if format else FORMATS) if (files := FORMATS[name].reader.find(tree))}
    outranked = {other for name in found for other in FORMATS[name].outranks}
    found = {name: files for name, files in found.items() if name not in outranked} or _likely_labels(tree, format)
    if len(found) > 1:
        candidates = ", ".join(f"{name} ({tree.relative(files[0])})" for name, files in found.items())
        raise CrowsightError(f"{path} holds labels in several formats: {candidates}. Choose one with --from FORMAT.")
    if not found:
        raise CrowsightError(_no_labels(path, tree, format))
    format, files = found.popitem()
    with _collector_paused():
        dataset = FORMATS[format].reader.read(tree, files)
    if not dataset.frames and not tree.has_faults:
        raise CrowsightError(" ".join([f"{path} looks like {format}, but its labels name no image.", *tree.notes]))
    return replace(dataset, format=format, source=path, notes=tuple(tree.notes))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes many objects and no cycles, so looking for garbage meanwhile is a tenth of the time, wasted."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _likely_labels(tree: Tree, wanted: str | None) -> dict[str, list[str]]:
    """Files that no format recognised, but that are plainly meant as labels. Their reader says what is wrong."""
    texts = likely_text_labels(tree)
    if wanted:
        suffix = FORMATS[wanted].suffix
        files = [file for group in texts.values() for file in group] if suffix == ".txt" else tree.labels(suffix)
        return {wanted: files} if files else {}
    # Of all the JSON, XML and CSV in a folder, only what is named or placed like labels.
    for name in ("coco", "voc", "csv"):
        files = [
            file
            for file in tree.labels(FORMATS[name].suffix)
            if tree.is_file or _NAMED_LIKE_LABELS.search(tree.relative(file))
        ]
        if files and not texts:
            return {name: files}
    return texts


def _no_labels(path: Path, tree: Tree, wanted: str | None) -> str:
    message = f"Found no {wanted + ' ' if wanted else ''}labels in {path}"
    if (path / MODEL_FILE).exists():
        return f"{message}, which is a run folder. Here the dataset is wanted."
    if archives := tree.labels(*_ARCHIVES):
        return f"{message}. If they are in {tree.relative(archives[0])}, unpack it first."
    if layers := tree.labels(".gpkg", ".geojson", ".shp"):
        return f"{message}. If {tree.relative(layers[0])} holds them, name that file, with its GeoTIFFs beside it."
    if wanted:
        return f"{message}. Leave out --from to have the format found."
    if not tree.is_file and tree.images:
        message += f", only {len(tree.images):,} image(s)"
        above = tree.source.parents[1] if tree.source.parent.name.lower() == "images" else tree.source.parent
        if split := split_named(tree.source.name):
            return f"{message}. If these are its {split} split, name the whole dataset's folder, {above}."
        if tree.source.name.lower() in IMAGE_FOLDERS:
            return f"{message}. Name the folder above it, {above}, which holds the labels too."
    for name in ("coco", "voc", "csv"):
        if others := tree.labels(FORMATS[name].suffix):
            return f"{message}. If {tree.relative(others[0])} holds them, name that file to learn what it lacks."
    return f"{message}. Name the folder that holds both labels and images. The formats are: {', '.join(FORMATS)}."
