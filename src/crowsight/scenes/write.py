"""Generated scenes as a COCO dataset on disk."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from crowsight.core.boxes import Boxes
from crowsight.core.files import atomic_folder, check_free
from crowsight.core.progress import track
from crowsight.core.threads import map_ahead
from crowsight.scenes.scene import NAMES, draw_scene


def write_scenes(
    out: str | Path,
    *,
    seed: int = 0,
    train: int = 32,
    val: int = 8,
    size: tuple[int, int] = (1280, 768),
    sides: tuple[float, float] = (12, 36),
    overwrite: bool = False,
) -> Path:
    """Write `train/`, `val/` and `annotations/`. `size` is a frame's width and height; `sides` bounds the longer side
    of each object's box. A scene depends only on the seed, its split and its number."""
    out = Path(out)
    check_free(out, overwrite)
    with atomic_folder(out) as folder:
        (folder / "annotations").mkdir()
        for stream, (split, count) in enumerate([("train", train), ("val", val)]):
            (folder / split).mkdir()
            paths = [folder / split / f"scene_{stream * train + number:04d}.jpg" for number in range(count)]
            jobs = [(path, np.random.default_rng([seed, stream, number])) for number, path in enumerate(paths)]
            drawn = map_ahead(lambda job: _write_scene(*job, size, sides), jobs)
            labels = _coco(paths, list(track(drawn, "Drawing scenes", count)), size)
            (folder / "annotations" / f"instances_{split}.json").write_text(json.dumps(labels), encoding="utf-8")
    return out


def _write_scene(path: Path, rng: np.random.Generator, size: tuple[int, int], sides: tuple[float, float]) -> Boxes:
    pixels, boxes = draw_scene(rng, size, sides)
    Image.fromarray(pixels).save(path, quality=92, subsampling=0)
    return boxes


def _coco(paths: list[Path], scenes: list[Boxes], size: tuple[int, int]) -> dict[str, list]:
    objects = [
        {"image_id": image, "category_id": label + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
        for image, boxes in enumerate(scenes, 1)
        for label, box in zip(boxes.labels.tolist(), np.hstack([boxes.xyxy[:, :2], boxes.sides]).tolist(), strict=True)
    ]
    return {
        "images": [{"id": n, "file_name": p.name, "width": size[0], "height": size[1]} for n, p in enumerate(paths, 1)],
        "annotations": [{"id": number, **row} for number, row in enumerate(objects, 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(NAMES, 1)],
    }
