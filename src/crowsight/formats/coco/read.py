"""Reading COCO files: one for the whole dataset, or one a split."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.dataset import Dataset
from crowsight.formats.assemble import assemble
from crowsight.formats.coco.meta import Image, flat_meta
from crowsight.formats.documents import glimpse, read_json
from crowsight.formats.locate import Entry
from crowsight.formats.tree import Tree, name_of, stem_of

_KEYS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[')
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_IGNORE_KINDS = {"difficult": Ignore.DIFFICULT, "region": Ignore.REGION}
# Annotations become Python objects a batch at a time, which keeps the memory small and in the processor's cache.
_BATCH = 4096


class _Category(msgspec.Struct):
    id: int | str
    name: str | int
    supercategory: str | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    id: int | str | None = None
    area: float | None = None
    iscrowd: bool | None = None
    score: float | None = None
    ignore_kind: str | None = None
    ignore: Any = None
    occlusion: Any = None
    truncation: Any = None


class _Document(msgspec.Struct):
    images: list[Image]
    categories: list[_Category]
    annotations: list[msgspec.Raw] = []


def find(tree: Tree) -> list[str]:
    files = [file for file in tree.labels(".json") if _is_coco(file)]
    return [file for file in files if not name_of(file).startswith(_OTHER_TASKS)] or files


def read(tree: Tree, files: list[str]) -> Dataset:
    entries: list[Entry] = []
    classes: dict[str, int | str] = {}
    parts, frame_indices = [Boxes()], [np.zeros(0, np.int64)]
    for file in files:
        document = read_json(file, _Document)
        frames = _lookup({image.id: len(entries) + index for index, image in enumerate(document.images)})
        entries += _entries(tree, file, document.images, _split(tree, file, files))
        names = _class_names(document.categories)
        if any(classes.get(name, category) != category for category, name in names.items()):
            tree.notes.append(
                f"The files give a class different ids. Classes are joined by name, with the ids of {file}."
            )
        classes |= {name: category for category, name in names.items()}
        order = {name: label for label, name in enumerate(classes)}
        labels = _lookup({category: order[name] for category, name in names.items()})
        for first_row, batch in _batches(tree, file, document.annotations):
            boxes, frame_index = _boxes(tree, file, first_row, batch, frames, labels)
            parts.append(boxes)
            frame_indices.append(frame_index)
        group = _roboflow_group(document.categories)
        del document
    boxes = Boxes.concatenate(parts, list(classes))
    del parts
    if group is not None and not (boxes.labels == (label := list(classes).index(names[group]))).any():
        del classes[names[group]]
        boxes = boxes.replace(labels=boxes.labels - (boxes.labels > label), names=list(classes))
    ids = list(classes.values())
    return assemble(tree, entries, boxes, np.concatenate(frame_indices), ids if len(set(ids)) == len(ids) else ())


def _is_coco(file: str) -> bool:
    start = glimpse(file).lstrip()
    if start.startswith("[") or '"result"' in start:  # a detector's results, or a Label Studio task
        return False
    # By name too, so that a split whose file is broken is reported rather than left out.
    return bool(_KEYS.search(start)) or name_of(file).startswith("instances_") or file.endswith(".coco.json")


def _split(tree: Tree, file: str, files: list[str]) -> str:
    own_name = stem_of(file).removeprefix("instances_") if name_of(file).startswith("instances_") else ""
    is_custom = len(files) > 1 and own_name not in ("all", "default") and any(map(tree.split_of, files))
    return tree.split_of(file) or (own_name if is_custom else "")


def _entries(tree: Tree, file: str, images: list[Image], split: str) -> list[Entry]:
    for image_id, count in Counter(image.id for image in images).items():
        if count > 1:
            tree.fault(f"{file}: {count} images have the id {image_id!r}; each needs its own.")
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
    taken, group = set(), _roboflow_group(categories)
    by_id = sorted(categories, key=lambda category: category.id if isinstance(category.id, int) else np.inf)
    real_names = {str(category.name) for category in categories if category.id != group}
    for category in by_id:
        name = str(category.name)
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


def _lookup(indices: dict[int | str, int]) -> dict[int | str, int]:
    """Let the id 7 and the id "7" find each other."""
    respelled: dict[int | str, int] = {
        str(key) if isinstance(key, int) else int(key): index
        for key, index in indices.items()
        if isinstance(key, int) or (key.isdecimal() and len(key) < 20)
    }
    return respelled | indices


def _batches(tree: Tree, file: str, raw: list[msgspec.Raw]) -> Iterator[tuple[int, list[_Annotation]]]:
    decoder = msgspec.json.Decoder(list[_Annotation], strict=False)
    for start in range(0, len(raw), _BATCH):
        try:
            yield start + 1, decoder.decode(b"[%b]" % b",".join(raw[start : start + _BATCH]))
        except (msgspec.ValidationError, UnicodeDecodeError):
            for row, annotation in enumerate(raw[start : start + _BATCH], start + 1):
                try:
                    yield row, [msgspec.json.decode(annotation, type=_Annotation, strict=False)]
                except (msgspec.ValidationError, UnicodeDecodeError) as error:
                    tree.fault(
                        f"{file}, annotation {row}: {error}. "
                        "Each annotation needs an image_id, a category_id and a bbox of x, y, width and height."
                    )


def _boxes(
    tree: Tree,
    file: str,
    first_row: int,
    batch: list[_Annotation],
    frames: dict[int | str, int],
    labels: dict[int | str, int],
) -> tuple[Boxes, np.ndarray]:
    def values(key: str) -> list:
        return list(map(attrgetter(key), batch))

    def indices(key: str, known: dict[int | str, int], listing: str) -> np.ndarray:
        found = np.fromiter(map(known.get, values(key), repeat(-1)), np.int64, len(batch))
        for index in np.flatnonzero(found < 0):
            value = getattr(batch[index], key)
            tree.fault(
                f"{file}, annotation {first_row + index}: unknown {key} {value!r}; it is not among the {listing}."
            )
        return found

    frame_index, label = indices("image_id", frames, "images"), indices("category_id", labels, "categories (classes)")
    xywh = np.fromiter(chain.from_iterable(values("bbox")), float, 4 * len(batch)).reshape(-1, 4).clip(-1e30, 1e30)
    area = np.array(values("area"), float)
    ignore = np.array(values("iscrowd"), bool).astype(np.uint8)
    for index in np.flatnonzero(ignore):
        ignore[index] = _IGNORE_KINDS.get(batch[index].ignore_kind or "", Ignore.CROWD)
    if any(values("ignore")) and any(box.ignore and not box.iscrowd for box in batch):
        note = f"{file}: boxes with `ignore` but no `iscrowd` count as objects, as they do in COCO's own scorer."
        tree.notes += [note] * (note not in tree.notes)
    rows = np.arange(first_row, first_row + len(batch), dtype=np.int32)
    columns = {"row": rows, "xywh": xywh, "area": np.where(np.isnan(area), xywh[:, 2] * xywh[:, 3], area)}
    if None not in (ids := values("id")):
        columns["id"] = np.array(ids, object if str in set(map(type, ids)) else None)
    for key in ("occlusion", "truncation"):
        if isinstance(getattr(batch[0], key), int) and set(map(type, levels := values(key))) == {int}:
            columns[key] = np.array(levels)
    scores = None if batch[0].score is None else np.nan_to_num(np.array(values("score"), float), nan=1)
    xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    boxes, known = Boxes(xyxy, label, scores, ignore=ignore, columns=columns), (frame_index >= 0) & (label >= 0)
    return (boxes, frame_index) if known.all() else (boxes[known], frame_index[known])
