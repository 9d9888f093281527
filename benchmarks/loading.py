"""Loading labels, against pycocotools, supervision and Ultralytics; and Ultralytics loading what Crowsight writes.

python benchmarks/loading.py [coco] [text] [growth] [ultralytics]
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import DATA, print_table

FILES, BOXES_A_FILE = 6_500, 53  # as in VisDrone's training set
CLASSES = [f"class{label}" for label in range(10)]
WIDTH, HEIGHT = 1360, 765


def random_boxes(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    xywh = np.hstack([rng.uniform(0, (WIDTH - 60, HEIGHT - 60), (count, 2)), rng.uniform(4, 60, (count, 2))])
    return xywh.round(2), rng.integers(0, len(CLASSES), count)


def write_coco(path: Path, count: int) -> Path:
    """As many boxes an image as COCO has. There are no outlines, which only pycocotools would pay for."""
    xywh, labels = random_boxes(count)
    frames = round(count / 7.3)
    rows = zip(
        xywh.tolist(), labels.tolist(), np.random.default_rng(1).integers(0, frames, count).tolist(), strict=True
    )
    document = {
        "images": [{"id": id, "file_name": f"{id:012}.jpg", "width": WIDTH, "height": HEIGHT} for id in range(frames)],
        "annotations": [
            {"id": id, "image_id": frame, "category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for id, (box, label, frame) in enumerate(rows, 1)
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(CLASSES)],
    }
    path.parent.mkdir()
    path.write_text(json.dumps(document))
    return path


def write_text_labels(folder: Path, format: str, files: int) -> Path:
    from PIL import Image

    images, labels = folder / "images", folder / ("labels" if format == "yolo" else "annotations")
    images.mkdir(parents=True)
    labels.mkdir()
    jpeg = io.BytesIO()
    Image.new("RGB", (WIDTH, HEIGHT)).save(jpeg, "JPEG")
    xywh, classes = random_boxes(files * BOXES_A_FILE)
    if format == "yolo":
        fractions = np.hstack([xywh[:, :2] + xywh[:, 2:] / 2, xywh[:, 2:]]) / (WIDTH, HEIGHT, WIDTH, HEIGHT)
        rows, pattern = np.column_stack([classes, fractions]), "%d %.6f %.6f %.6f %.6f\n"
        (folder / "data.yaml").write_text(f"train: images\nval: images\nnames: {CLASSES}\n")
    else:
        rows, pattern = np.column_stack([xywh, classes + 1]), "%d,%d,%d,%d,1,%d,0,0\n"
    for index, part in enumerate(np.split(rows, files)):
        (images / f"{index:07}.jpg").write_bytes(jpeg.getvalue())
        (labels / f"{index:07}.txt").write_text(pattern * BOXES_A_FILE % tuple(part.ravel().tolist()))
    return folder


def crowsight_loader() -> Callable[[Path], int]:
    from crowsight.formats.load import load_dataset

    return lambda path: len(load_dataset(path).boxes)


def pycocotools_loader() -> Callable[[Path], int]:
    from pycocotools.coco import COCO

    return lambda path: len(COCO(path).anns)


def supervision_loader() -> Callable[[Path], int]:
    from supervision import DetectionDataset

    def load(path: Path) -> int:
        dataset = DetectionDataset.from_yolo(*(str(path / name) for name in ("images", "labels", "data.yaml")))
        return sum(map(len, dataset.annotations.values()))

    return load


def ultralytics_loader() -> Callable[[Path], int]:
    import peers  # noqa: F401
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    def load(path: Path) -> int:
        for cache in path.rglob("*.cache"):
            cache.unlink()
        config = check_det_dataset(str(path / "data.yaml"), autodownload=False)
        splits = {config[split] for split in ("train", "val") if config[split]}
        return sum(len(image["cls"]) for split in splits for image in YOLODataset(split, data=config).labels)

    return load


def measure(tool: str, path: Path) -> tuple[float, float, int]:
    """Seconds for the load alone, the whole process's peak MB, and the boxes found, in a fresh process."""
    printed = subprocess.check_output([sys.executable, __file__, "--load", tool, path], stderr=subprocess.DEVNULL)
    seconds, megabytes, boxes = printed.splitlines()[-1].split()
    return float(seconds), float(megabytes), int(boxes)


def load_once(tool: str, path: str) -> None:
    load = globals()[f"{tool}_loader"]()
    started = time.perf_counter()
    boxes = load(Path(path))
    seconds = time.perf_counter() - started
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(f"\n{seconds} {int(peak.split()[1]) / 1024} {boxes}")


def coco(scratch: Path) -> list[tuple]:
    path = write_coco(scratch / "coco/instances.json", 860_000)
    return [("COCO, 860,000 boxes", tool, *measure(tool, path)) for tool in ("crowsight", "pycocotools")]


def text(scratch: Path) -> list[tuple]:
    yolo, visdrone = (write_text_labels(scratch / format, format, FILES) for format in ("yolo", "visdrone"))
    rows = [
        (f"YOLO, {FILES:,} files", tool, *measure(tool, yolo)) for tool in ("crowsight", "supervision", "ultralytics")
    ]
    return [*rows, (f"VisDrone, {FILES:,} files", "crowsight", *measure("crowsight", visdrone))]


def growth(scratch: Path) -> list[tuple]:
    paths = {
        "COCO, 86,000 boxes": write_coco(scratch / "small-coco/instances.json", 86_000),
        "YOLO, 650 files": write_text_labels(scratch / "small-yolo", "yolo", FILES // 10),
    }
    return [(work, "crowsight", *measure("crowsight", path)) for work, path in paths.items()]


def ultralytics(scratch: Path) -> list[tuple]:
    from crowsight.formats.load import load_dataset
    from crowsight.formats.save import save_dataset

    rows = []
    for name in ("oil", "hit-uav", "visdrone/sample", "dota"):
        dataset = load_dataset(DATA / name)
        save_dataset(dataset, scratch / "written" / name, "yolo")
        written = int(dataset.boxes.is_object.sum())
        rows.append(
            (f"{name} as YOLO, {written:,} boxes", "ultralytics", *measure("ultralytics", scratch / "written" / name))
        )
    return rows


if __name__ == "__main__":
    if sys.argv[1:2] == ["--load"]:
        load_once(*sys.argv[2:])
    else:
        parts = [
            part for part in (coco, text, growth, ultralytics) if part.__name__ in sys.argv[1:] or not sys.argv[1:]
        ]
        with tempfile.TemporaryDirectory() as scratch:
            results = [row for part in parts for row in part(Path(scratch))]
        print_table(("Work", "Tool", "Seconds", "Peak MB", "Boxes loaded"), results)
