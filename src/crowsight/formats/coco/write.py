"""Writing COCO: `annotations/instances_SPLIT.json`, and a folder of images a split."""

from collections.abc import Iterator, Sequence
from itertools import count, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from crowsight.core.boxes import ANY_CLASS, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.formats.assemble import REGION_NAME
from crowsight.formats.results.rows import ROWS_AT_ONCE
from crowsight.formats.visdrone import OTHERS
from crowsight.formats.writing import as_xywh, by_split, rounded
from crowsight.formats.xywh import from_xywh

IMAGE_FOLDER = "{split_or_images}"
KEEPS_SUBFOLDERS = True
HOLDS = frozenset({"crowd", "difficult", "region", "score", "id", "size", "meta", "occlusion", "truncation"})
_KINDS = np.array([kind.name.lower() if kind > Ignore.CROWD else None for kind in Ignore], object)


class _Annotation(msgspec.Struct, omit_defaults=True, gc=False):
    id: int | str
    image_id: int | str
    category_id: int | str
    bbox: list[float]
    area: float
    iscrowd: int
    ignore_kind: str | None = None
    occlusion: float | None = None
    truncation: float | None = None
    score: float | None = None


def write(dataset: Dataset, folder: Path) -> list[str]:
    categories = [{"id": id, "name": name} for id, name in zip(dataset.category_ids, dataset.names, strict=True)]
    if (dataset.boxes.labels == ANY_CLASS).any():
        free = next(id for id in count() if id not in dataset.category_ids)
        categories.append({"id": free, "name": REGION_NAME, "supercategory": REGION_NAME})
    (folder / "annotations").mkdir(exist_ok=True)
    encoder = msgspec.json.Encoder(enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    for split, part in by_split(dataset).items():
        image_ids = _unique([frame.id for frame in part.frames])
        annotations = _annotations(part, image_ids, [category["id"] for category in categories])
        document = {
            "info": {},
            "licenses": [],
            "categories": categories,
            "images": [_image(frame, id) for frame, id in zip(part.frames, image_ids, strict=True)],
            "annotations": [msgspec.Raw(encoder.encode(batch)[1:-1]) for batch in annotations],
        }
        name = f"instances_{split}.json" if split else "instances.json"
        (folder / "annotations" / name).write_bytes(encoder.encode(document))
    notes = []
    if marked := np.isin(dataset.boxes.ignore, (Ignore.DIFFICULT, Ignore.REGION)).sum():
        notes.append(
            f"{marked:,} difficult objects and ignore regions have iscrowd 1, COCO's only way to ignore a box."
        )
    if unsized := (dataset.sizes == 0).any(axis=1).sum():
        notes.append(f"The sizes of {unsized:,} images are unknown, and were written as 0.")
    return notes


def _unique(ids: Sequence[Any]) -> Sequence[Any]:
    """The given ids, where they tell all their owners apart; else 1, 2, 3 and so on."""
    return ids if len(set(ids) - {None}) == len(ids) else range(1, len(ids) + 1)


def _image(frame: Frame, id: int | str) -> dict[str, Any]:
    image = {"id": id, "file_name": frame.file_name, "width": frame.width, "height": frame.height}
    meta = {key: value for key, value in frame.meta.items() if key != OTHERS}
    return image | {"meta": meta} if meta else image


def _annotations(part: Dataset, image_ids: Sequence[Any], category_ids: Sequence[Any]) -> Iterator[list[_Annotation]]:
    """In batches, so that few are Python objects at a time."""
    boxes = part.boxes
    xywh = as_xywh(boxes.xyxy)
    area = rounded(xywh[:, 2].clip(0) * xywh[:, 3].clip(0))
    # A box that was neither cut nor moved keeps the float64 numbers that it was read with.
    stated = boxes.columns.get("xywh", xywh)
    unmoved = (from_xywh(stated).astype(np.float32) == boxes.xyxy).all(axis=1)
    xywh = np.where(unmoved[:, None], stated, xywh)
    area = np.where(unmoved | ("xywh" not in boxes.columns), boxes.columns.get("area", area), area)
    columns = (
        np.array(_unique(boxes.columns["id"].tolist() if "id" in boxes.columns else [None] * len(boxes)), object),
        np.array(image_ids, object)[part.frame_index],
        np.array(category_ids, object)[boxes.labels],
        xywh,
        area,
        (~boxes.is_object).astype(int),
        _KINDS[boxes.ignore],
        boxes.columns.get("occlusion"),
        boxes.columns.get("truncation"),
        boxes.scores.astype(float).round(6) if (boxes.scores != 1).any() else None,
    )
    for start in range(0, len(boxes), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        yield list(map(_Annotation, *(repeat(None) if each is None else each[rows].tolist() for each in columns)))
