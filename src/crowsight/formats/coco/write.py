"""Writing COCO: `annotations/instances_SPLIT.json`, and a folder of images a split."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from crowsight.core.boxes import ANY_CLASS, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.formats.assemble import REGION_NAME
from crowsight.formats.visdrone import OTHERS
from crowsight.formats.writing import as_xywh, by_split, rounded
from crowsight.formats.xywh import from_xywh

IMAGE_FOLDER = "{split_or_images}"
KEEPS_SUBFOLDERS = True
HOLDS = frozenset({"crowd", "difficult", "region", "score", "id", "size", "meta", "occlusion", "truncation"})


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
            "annotations": [msgspec.Raw(encoder.encode(annotation)) for annotation in annotations],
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


def _annotations(part: Dataset, image_ids: Sequence[Any], category_ids: Sequence[Any]) -> Iterator[dict[str, Any]]:
    boxes = part.boxes
    xywh = as_xywh(boxes.xyxy)
    area = rounded(xywh[:, 2].clip(0) * xywh[:, 3].clip(0))
    # A box that was neither cut nor moved keeps the float64 numbers that it was read with.
    stated = boxes.columns.get("xywh", xywh)
    unmoved = (from_xywh(stated).astype(np.float32) == boxes.xyxy).all(axis=1)
    xywh = np.where(unmoved[:, None], stated, xywh)
    area = np.where(unmoved | ("xywh" not in boxes.columns), boxes.columns.get("area", area), area)
    ids = _unique(boxes.columns["id"].tolist() if "id" in boxes.columns else [None] * len(boxes))
    extras: dict[str, list] = {
        key: boxes.columns[key].tolist() for key in ("occlusion", "truncation") if key in boxes.columns
    }
    if (boxes.scores != 1).any():
        extras["score"] = boxes.scores.astype(float).round(6).tolist()
    rows = zip(part.frame_index.tolist(), boxes.labels.tolist(), boxes.ignore.tolist(), area.tolist(), strict=True)
    for row, (frame, label, ignore, box_area) in enumerate(rows):
        annotation = {
            "id": ids[row],
            "image_id": image_ids[frame],
            "category_id": category_ids[label],
            "bbox": xywh[row].tolist(),
            "area": box_area,
            "iscrowd": int(ignore != Ignore.NONE),
        }
        if ignore > Ignore.CROWD:
            annotation["ignore_kind"] = Ignore(ignore).name.lower()
        yield annotation | {key: values[row] for key, values in extras.items()}
