"""The steps that every reader ends with: find the images, settle their sizes, and recognise ignore regions."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from crowsight.core.boxes import ANY_CLASS, Boxes, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import track
from crowsight.formats.limits import MAX_COORDINATE, MAX_PIXELS, MAX_SIDE
from crowsight.formats.locate import Entry, locate_images, unlabelled_images
from crowsight.formats.splits import TRAINVAL
from crowsight.formats.tree import Tree, as_path, folder_of, name_of, stem_of, suffix_of
from crowsight.images.header import is_raster, open_photo, orientation
from crowsight.images.read import IMAGE_SUFFIXES, image_size

REGION_NAME = "ignored"
"""The class name under which writers store a region that covers every class."""
IN_FRACTIONS = "boxes_in_fractions"
"""The key in `Frame.meta` of a frame whose boxes are fractions of an image that was not found."""
_REGION_NAMES = re.compile(r"do(n'?|[ _-]?no)t[ _-]?care|ignored?([ _-]?regions?)?", re.IGNORECASE)


def assemble(
    tree: Tree,
    entries: Sequence[Entry],
    boxes: Boxes,
    frame_index: np.ndarray,
    category_ids: Sequence[int | str] = (),
    fractions: np.ndarray | None = None,
) -> Dataset:
    """Make the dataset. `fractions` are corners as shares of the image, for formats that know no pixels."""
    kept = locate_images(tree, entries)
    _note_unlabelled(tree, entries)
    turned = _measure(tree, [entries[index] for index in kept])
    if fractions is not None:
        boxes = boxes.replace(xyxy=_in_pixels(fractions, entries, frame_index))
    unusable = ~(np.abs(boxes.xyxy) <= MAX_COORDINATE).all(axis=1)
    for box in np.flatnonzero(unusable):
        tree.fault(
            f"{entries[frame_index[box]].label_file}, row {boxes.columns['row'][box]}: found the corners "
            f"{boxes.xyxy[box].tolist()}; expected finite numbers below {MAX_COORDINATE:,}."
        )
    boxes, category_ids = _with_regions(boxes, category_ids)
    dataset = Dataset(_frames(tree, entries), boxes, frame_index, category_ids)
    if unusable.any():
        dataset = dataset.select_boxes(np.abs(dataset.boxes.xyxy).max(axis=1) <= MAX_COORDINATE)
    if len(kept) < len(entries):
        dataset = dataset.select(kept)
    _turn_upright(tree, dataset, turned)
    return dataset


def is_in_fractions(dataset: Dataset) -> np.ndarray:
    """For each frame, whether its boxes are fractions of an image that was not found."""
    return np.array([IN_FRACTIONS in frame.meta for frame in dataset.frames], bool)


def require_pixels(dataset: Dataset) -> None:
    """Refuse boxes that are still fractions of an image whose size is unknown."""
    for index, frame in enumerate(dataset.frames):
        if IN_FRACTIONS in frame.meta and dataset.offsets[index] < dataset.offsets[index + 1]:
            raise CrowsightError(
                f"{frame.label_file} gives boxes as fractions of the image {frame.file_name}, which is "
                f"{'unreadable' if frame.path else 'missing'}. Restore the image, or remove its labels."
            )


def _note_unlabelled(tree: Tree, entries: Sequence[Entry]) -> None:
    if unlabelled := unlabelled_images(tree, entries):
        tree.notes.append(f"{len(unlabelled):,} images have no labels and were left out, such as {unlabelled[0]}.")


def _measure(tree: Tree, entries: Sequence[Entry]) -> dict[int, int]:
    """Give each entry its upright size. Returns the EXIF orientations of those labelled as stored, not upright."""
    turned = {}
    for index, entry in enumerate(track(entries, "Reading image sizes", len(entries))):
        if not (
            0 <= entry.width <= MAX_SIDE and 0 <= entry.height <= MAX_SIDE and entry.width * entry.height <= MAX_PIXELS
        ):
            tree.fault(
                f"{entry.label_file} gives {entry.file_name} a size of {entry.width} x {entry.height} px; "
                f"expected sides from 1 to {MAX_SIDE:,}, and at most {MAX_PIXELS:,} pixels."
            )
            entry.width = entry.height = 0
        if entry.path is None or entry.width == entry.height > 0:  # a square cannot show that it was turned
            continue
        try:
            size = image_size(as_path(entry.path))
        except CrowsightError:
            continue  # whoever needs its pixels reports it, and `check` lists all such images
        if not (entry.width and entry.height):
            entry.width, entry.height = size
        elif size == (entry.height, entry.width) and not is_raster(as_path(entry.path)):
            with open_photo(as_path(entry.path)) as photo:
                if (turn := orientation(photo)) > 4:
                    entry.width, entry.height = size
                    turned[index] = turn
    return turned


def _turn_upright(tree: Tree, dataset: Dataset, orientations: dict[int, int]) -> None:
    moved = 0
    for index, turn in orientations.items():
        xyxy = dataset.boxes.xyxy[dataset.offsets[index] : dataset.offsets[index + 1]]
        width, height = dataset.sizes[index]
        fits_upright, fits_stored = ((xyxy[:, 2:] <= size).all() for size in ((width, height), (height, width)))
        if fits_upright and not fits_stored:  # some tools state the stored size, yet draw on the upright image
            continue
        xyxy[:] = xyxy[:, [1, 0, 3, 2]]
        if turn in (6, 7):
            xyxy[:, [0, 2]] = width - xyxy[:, [2, 0]]
        if turn in (7, 8):
            xyxy[:, [1, 3]] = height - xyxy[:, [3, 1]]
        moved += 1
    if moved:
        tree.notes.append(
            f"{moved:,} photos were labelled without their EXIF rotation; their boxes were turned upright."
        )


def _in_pixels(fractions: np.ndarray, entries: Sequence[Entry], frame_index: np.ndarray) -> np.ndarray:
    sizes = np.array([(entry.width, entry.height) * 2 for entry in entries], float).reshape(-1, 4)
    unknown = (sizes == 0).any(axis=1)
    for index in np.flatnonzero(unknown).tolist():
        entries[index].meta[IN_FRACTIONS] = True
    sizes[unknown] = 1
    corners, sizes = fractions * sizes[frame_index], sizes[frame_index]
    # Fractions are written to about six digits, which must not push a box over its image's edge.
    whole = corners.round()
    return np.where(np.abs(corners - whole) <= 1e-6 * sizes, whole, corners).clip(-1e30, 1e30)


def _with_regions(boxes: Boxes, category_ids: Sequence[int | str]) -> tuple[Boxes, list[int | str]]:
    """Turn classes such as `DontCare` into ignore regions."""
    is_class = np.array([not _REGION_NAMES.fullmatch(name) for name in boxes.names], bool)
    if is_class.all():
        return boxes, list(category_ids)
    labels = np.append(np.where(is_class, is_class.cumsum() - 1, ANY_CLASS), ANY_CLASS)[boxes.labels]
    classes = np.flatnonzero(is_class).tolist()
    ignore = np.where(labels == ANY_CLASS, Ignore.REGION, boxes.ignore)
    boxes = boxes.replace(labels=labels, ignore=ignore, names=[boxes.names[label] for label in classes])
    return boxes, [category_ids[label] for label in classes] if category_ids else []


def _frames(tree: Tree, entries: Sequence[Entry]) -> list[Frame]:
    label_path, split_of = cache(as_path), cache(tree.split_of)
    # Only where the labels name no split at all do the images' folders decide.
    by_folder = not any(entry.split for entry in entries)
    frames = []
    for entry in entries:
        name, split, path = entry.file_name, entry.split, entry.path
        if path and (suffix_of(name) not in IMAGE_SUFFIXES or stem_of(path) == name_of(name)):
            name = name.removesuffix(name_of(name)) + name_of(path)
        if path and by_folder:
            split = split_of(folder_of(path))
        frames.append(
            Frame(
                name,
                as_path(path) if path else None,
                entry.width,
                entry.height,
                "train" if split == TRAINVAL else split,
                entry.id,
                entry.meta,
                label_file=label_path(entry.label_file) if entry.label_file else None,
            )
        )
    return frames
