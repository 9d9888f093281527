"""Reading COCO files: one for the whole dataset, or one a split."""

import re
from collections import Counter

import msgspec
import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.assemble import assemble
from crowsight.formats.class_lists import one_line
from crowsight.formats.coco.annotations import read_annotations
from crowsight.formats.coco.meta import Image, flat_meta
from crowsight.formats.documents import glimpse, read_json
from crowsight.formats.locate import Entry
from crowsight.formats.tree import Tree, name_of, stem_of

_KEYS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[')
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


class _Category(msgspec.Struct):
    id: int | str
    name: str | int
    supercategory: str | None = None


class _Document(msgspec.Struct):
    images: list[Image]
    categories: list[_Category]
    annotations: msgspec.Raw = msgspec.Raw(b"[]")


def find(tree: Tree) -> list[str]:
    files = [file for file in tree.labels(".json") if _is_coco(file)]
    return [file for file in files if not name_of(file).startswith(_OTHER_TASKS)] or files


def read(tree: Tree, files: list[str]) -> Dataset:
    entries: list[Entry] = []
    classes: dict[str, int | str] = {}
    parts, frame_indices = [Boxes()], [np.zeros(0, np.int64)]
    for file in files:
        if glimpse(file).lstrip().startswith("["):
            raise CrowsightError(
                f"{file} holds a list, as a detector's results do. Labels in COCO's format hold images, annotations "
                "and categories. Name the labels as DATA, and results with --results."
            )
        document = read_json(file, _Document)
        frames = {image.id: index for index, image in enumerate(document.images, len(entries))}
        if len(frames) < len(document.images):
            [(repeated, count)] = Counter(image.id for image in document.images).most_common(1)
            tree.fault(f"{file}: {count} images have the id {repeated!r}; each needs its own.")
        entries += _entries(file, document.images, _split(tree, file, files))
        names = _class_names(document.categories)
        if any(classes.get(name, category) != category for category, name in names.items()):
            tree.notes.append(
                f"The files give a class different ids. Classes are joined by name, with the ids of {file}."
            )
        classes |= {name: category for category, name in names.items()}
        order = {name: label for label, name in enumerate(classes)}
        labels = {category: order[name] for category, name in names.items()}
        for boxes, frame_index in read_annotations(tree, file, document.annotations, frames, labels):
            parts.append(boxes)
            frame_indices.append(frame_index)
        group = _roboflow_group(document.categories)
        del document, frames  # frees the file's bytes
    boxes = Boxes.concatenate(parts, list(classes))
    del parts
    if group is not None and not (boxes.labels == (label := list(classes).index(names[group]))).any():
        del classes[names[group]]
        boxes = boxes.replace(labels=boxes.labels - (boxes.labels > label), names=list(classes))
    ids, frame_index = list(classes.values()), np.concatenate(frame_indices)
    _sort_by_frame(boxes, frame_index)
    return assemble(tree, entries, boxes, frame_index, ids if len(set(ids)) == len(ids) else ())


def _sort_by_frame(boxes: Boxes, frame_index: np.ndarray) -> None:
    """In place and a column at a time: `Dataset` would sort a second copy of them all."""
    # With the row in a key's low bits, NumPy's fastest sort is stable too.
    order = np.sort(frame_index << 32 | np.arange(len(boxes))) & 0xFFFFFFFF
    for values in (frame_index, boxes.xyxy, boxes.labels, boxes.scores, boxes.ignore, *boxes.columns.values()):
        values[:] = values.take(order, axis=0)


def _is_coco(file: str) -> bool:
    start = glimpse(file).lstrip()
    if start.startswith("[") or '"result":' in start:  # a detector's results, or a Label Studio task
        return False
    # By name too, so that a split whose file is broken is reported rather than left out.
    return bool(_KEYS.search(start)) or name_of(file).startswith("instances_") or file.endswith(".coco.json")


def _split(tree: Tree, file: str, files: list[str]) -> str:
    own_name = stem_of(file).removeprefix("instances_") if name_of(file).startswith("instances_") else ""
    is_custom = len(files) > 1 and own_name not in ("all", "default") and any(map(tree.split_of, files))
    return tree.split_of(file) or (own_name if is_custom else "")


def _entries(file: str, images: list[Image], split: str) -> list[Entry]:
    return [
        Entry(
            image.file_name or name_of(image.coco_url or str(image.id)),
            file,
            split,
            int(image.width or 0),
            int(image.height or 0),
            image.id,
            flat_meta(image),
        )
        for image in images
    ]


def _class_names(categories: list[_Category]) -> dict[int | str, str]:
    """Names by id, in the order of the ids. Namesakes stay apart, as COCO scores them apart."""
    names: dict[int | str, str] = {}
    taken, group = set[str](), _roboflow_group(categories)
    by_id = sorted(categories, key=lambda category: category.id if isinstance(category.id, int) else np.inf)
    real_names = {one_line(str(category.name)) for category in categories if category.id != group}
    for category in by_id:
        name = one_line(str(category.name))
        is_repeat = name in (real_names if category.id == group else taken)
        names[category.id] = f"{name}-{category.id}" if is_repeat else name
        taken.add(names[category.id])
    return names


def _roboflow_group(categories: list[_Category]) -> int | str | None:
    """Roboflow lists the project's name as a first category, above all the real ones."""
    if len(categories) > 1 and categories[0].supercategory == "none":
        group = categories[0]
        return group.id if all(other.supercategory == group.name for other in categories[1:]) else None
    return None
