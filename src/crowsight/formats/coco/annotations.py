"""COCO's annotations as arrays. They become Python objects only a batch at a time, which keeps the memory small."""

import re
from array import array
from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import Finite
from crowsight.formats.tree import Tree
from crowsight.formats.xywh import from_xywh

Indices = Mapping[int | str, int]

_IGNORE_KINDS = {"difficult": Ignore.DIFFICULT, "region": Ignore.REGION}
_BATCH_BYTES = 2**18
_LARGEST_TABLE = 2**22
_BETWEEN_OBJECTS = re.compile(rb"\}\s*(,)\s*\{")


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    id: int | str | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    score: Finite | None = None
    ignore_kind: str | None = None
    ignore: Any = None
    occlusion: Any = None
    truncation: Any = None


def read_annotations(
    tree: Tree, file: str, annotations: msgspec.Raw, frames: Indices, labels: Indices
) -> Iterator[tuple[Boxes, np.ndarray]]:
    """Batches of boxes, with the index of each one's frame."""
    frame_of, label_of, ignores_in_vain = _Lookup(frames), _Lookup(labels), False
    for first_row, batch in _batches(tree, file, memoryview(annotations)):
        rows = np.arange(first_row, first_row + len(batch), dtype=np.int32)
        image_ids, category_ids = [box.image_id for box in batch], [box.category_id for box in batch]
        frame_index, label = frame_of(image_ids), label_of(category_ids)
        known = (frame_index >= 0) & (label >= 0)
        for index in np.flatnonzero(~known):
            fault = (
                f"unknown class: its category_id {category_ids[index]!r} is not among the categories"
                if label[index] < 0
                else f"its image_id {image_ids[index]!r} is not among the images"
            )
            tree.fault(f"{file}, annotation {rows[index]}: {fault}. Correct or remove it.")
        ignores_in_vain |= bool([box for box in batch if box.ignore and not box.iscrowd])
        boxes = _boxes(batch, label, rows)
        yield (boxes, frame_index) if known.all() else (boxes[known], frame_index[known])
    if ignores_in_vain:
        tree.notes.append(f"{file}: boxes with `ignore` but no `iscrowd` count as objects, as in COCO's own scorer.")


def _batches(tree: Tree, file: str, text: memoryview) -> Iterator[tuple[int, list[_Annotation]]]:
    """Cut the list's text between two objects. A cut inside a string or an annotation fails to parse, and is moved."""
    if text[:1] != b"[":
        raise CrowsightError(f"{file}: expected `annotations` to be a list.")
    start, length, row = 1, _BATCH_BYTES, 1
    while start < len(text):
        cut = _BETWEEN_OBJECTS.search(text, start + length)
        stop = cut.start(1) if cut else len(text) - 1
        part = b"".join((b"[", text[start:stop], b"]"))
        try:
            batch = msgspec.json.decode(part, type=list[_Annotation], strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            try:
                batch = msgspec.json.decode(part, type=list[msgspec.Raw])
            except msgspec.DecodeError:
                length *= 2
                continue
            yield from _one_by_one(tree, file, batch, row)
        else:
            yield from [(row, batch)] if batch else []
        start, length, row = stop + 1, _BATCH_BYTES, row + len(batch)


def _one_by_one(tree: Tree, file: str, batch: list[Any], first_row: int) -> Iterator[tuple[int, list[_Annotation]]]:
    for row, annotation in enumerate(batch, first_row):
        try:
            yield row, [msgspec.json.decode(annotation, type=_Annotation, strict=False)]
        except (msgspec.ValidationError, UnicodeDecodeError) as error:
            tree.fault(
                f"{file}, annotation {row}: {error}. "
                "Each annotation needs an image_id, a category_id and a bbox of x, y, width and height."
            )


class _Lookup:
    """Gives each id's index, or -1. The id 7 and the id "7" find each other."""

    def __init__(self, known: Indices) -> None:
        self._known = known
        # Ids are nearly always small numbers, and an array finds those ten times as fast as a dictionary.
        ids = _integers(list(known))
        is_dense = ids is not None and len(ids) and 0 <= ids.min() <= ids.max() < _LARGEST_TABLE
        self._table = np.full(ids.max() + 2 if ids is not None and is_dense else 1, -1, np.int32)
        if is_dense:
            self._table[ids] = list(known.values())

    def __call__(self, ids: list[int | str]) -> np.ndarray:
        if len(self._table) > 1 and (numbers := _integers(ids)) is not None:
            return self._table[numbers.clip(-1, len(self._table) - 1)]
        indices = np.fromiter(map(self._known.get, ids, repeat(-1)), np.int32, len(ids))
        for place in np.flatnonzero(indices < 0):
            text = str(ids[place])
            respelled = int(text) if isinstance(ids[place], str) and text.isdecimal() and len(text) < 20 else text
            indices[place] = self._known.get(respelled, -1)
        return indices


def _integers(values: list[Any]) -> np.ndarray | None:
    try:
        return np.frombuffer(array("q", values), np.int64)
    except (TypeError, OverflowError):
        return None


def _boxes(batch: list[_Annotation], labels: np.ndarray, rows: np.ndarray) -> Boxes:
    numbers = np.fromiter(chain.from_iterable([box.bbox for box in batch]), float, 4 * len(batch))
    xywh = numbers.reshape(-1, 4).clip(-1e30, 1e30)
    area = np.array([box.area for box in batch], float)
    columns = {"row": rows, "xywh": xywh, "area": np.where(np.isnan(area), xywh[:, 2] * xywh[:, 3], area)}
    ids = [box.id for box in batch]
    if (numbered := _integers(ids)) is not None or None not in ids:
        columns["id"] = np.array(ids, object) if numbered is None else numbered
    for key in ("occlusion", "truncation"):
        if isinstance(getattr(batch[0], key), int):
            levels = [getattr(box, key) for box in batch]
            columns |= {} if (whole := _integers(levels)) is None else {key: whole}
    ignore = [_IGNORE_KINDS.get(box.ignore_kind or "", Ignore.CROWD) if box.iscrowd else 0 for box in batch]
    scores = None if batch[0].score is None else [1 if box.score is None else box.score for box in batch]
    xyxy = from_xywh(xywh)
    return Boxes(xyxy, labels, scores, ignore=np.frombuffer(bytearray(ignore), np.uint8), columns=columns)
