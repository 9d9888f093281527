"""Opening a dataset as it is."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.formats.registry import FORMATS
from crowsight.formats.splits import split_named
from crowsight.formats.tree import Tree


def load_dataset(
    path: str | Path, format: str | None = None, *, on_fault: Callable[[str], object] | None = None
) -> Dataset:
    """Read a dataset's folder or annotation file, finding its format, splits and images.

    A broken row or an unknown class raises `CrowsightError`. With `on_fault`, each such message goes there instead,
    and the row is left out.
    """
    path = Path(path).expanduser()
    if format is not None:
        check_choice("format", format, FORMATS)
    if not (path.is_dir() or path.is_file()):
        raise CrowsightError(f"{path} does not exist. Name a dataset's folder or its annotation file.")
    tree = Tree(path, on_fault)
    format, files = _choose_format(path, tree, format)
    dataset = FORMATS[format].reader.read(tree, files)
    if not dataset.frames:
        raise CrowsightError(f"{path} holds {format} labels, but they name no image.")
    return replace(dataset, format=format, source=path, notes=tuple(tree.notes))


def _choose_format(path: Path, tree: Tree, wanted: str | None) -> tuple[str, list[str]]:
    found = {name: files for name in ([wanted] if wanted else FORMATS) if (files := FORMATS[name].reader.find(tree))}
    outranked = {other for name in found for other in FORMATS[name].outranks}
    found = {name: files for name, files in found.items() if name not in outranked}
    if len(found) > 1:
        candidates = ", ".join(f"{name} ({tree.relative(files[0])})" for name, files in found.items())
        raise CrowsightError(f"{path} holds labels in several formats: {candidates}. Choose one with --from FORMAT.")
    if not found:
        raise CrowsightError(_no_labels(path, tree, wanted))
    return found.popitem()


def _no_labels(path: Path, tree: Tree, wanted: str | None) -> str:
    message = f"Found no {wanted + ' ' if wanted else ''}labels in {path}"
    if not tree.is_file and tree.images:
        message += f", only {len(tree.images):,} images"
        if split := split_named(tree.source.name):
            above = path.parent.parent if path.parent.name.lower() == "images" else path.parent
            return f"{message}. If these are one split, name the whole dataset's folder, {above}, with --split {split}."
    return f"{message}. Name the folder that holds both labels and images. The formats are: {', '.join(FORMATS)}."
