"""The study files that come with the project, on miniature datasets in the real layouts."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import crowsight
from crowsight.studies import report
from crowsight.studies.run import Study

STUDIES = Path(__file__).parents[2] / "studies"
WIDTH, HEIGHT = 96, 64
SMALL, LARGE = [(8, 8, 7, 7), (60, 30, 8, 6)], [(4, 4, 80, 56), (12, 2, 80, 60)]
"""Left, top, width and height: under 1% of the image, and over 50%."""
CFG = """[net]
width=32
height=32
[convolutional]
filters=7
size=3
stride=8
pad=1
activation=linear
[yolo]
mask=0
anchors=10,12
classes=2
"""


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def images(folder, prefix, suffix=".jpg"):
    """Write one image of small objects and one of large ones, and yield their stems and boxes."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, boxes in enumerate((SMALL, LARGE)):
        pixels = np.random.default_rng([index, *prefix.encode()]).integers(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{prefix}{index}{suffix}")
        yield f"{prefix}{index}", boxes


def write_coco(file, folder, prefix, categories):
    frames = list(enumerate(images(folder, prefix), 1))
    document = {
        "categories": [{"id": key, "name": name} for key, name in categories.items()],
        "images": [{"id": i, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT} for i, (stem, _) in frames],
        "annotations": [
            {"id": 10 * i + key, "image_id": i, "category_id": key, "bbox": box, "area": box[2] * box[3]}
            for i, (_, boxes) in frames
            for key, box in zip(categories, boxes, strict=False)
        ],
    }
    put(file, json.dumps(document))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for split in ("train", "val"):
        folder = root / "VisDrone" / f"VisDrone2019-DET-{split}"
        for stem, boxes in images(folder / "images", f"000000{len(split)}_00000_d_000000"):
            rows = (f"{x},{y},{w},{h},1,{label},0,0\n" for label, (x, y, w, h) in zip((1, 4), boxes, strict=True))
            put(folder / "annotations" / f"{stem}.txt", "".join(rows))
        folder = root / "DOTA-v2.0" / split
        for stem, boxes in images(folder / "images", f"P00{len(split)}", ".png"):
            rows = (f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} ship 0\r\n" for x, y, w, h in boxes)
            put(folder / "labelTxt" / f"{stem}.txt", "imagesource:GoogleEarth\r\ngsd:0.25\r\n" + "".join(rows))
        folder, names = root / "coco", {1: "person", 3: "car", 10: "traffic light"}
        write_coco(folder / "annotations" / f"instances_{split}2017.json", folder / f"{split}2017", split, names)
    for split in ("train", "val", "test"):
        folder, names = root / "SeaDronesSee", {1: "swimmer", 3: "boat", 7: "ignored region"}
        write_coco(folder / "annotations" / f"instances_{split}.json", folder / "images" / split, split, names)
    folder = root / "PASCAL_VOC"
    put(folder / "classes.txt", "car\nperson\nsheep\n")
    for split in ("train", "test"):
        frames = dict(images(folder / "images", f"{split}_00000"))
        put(folder / f"{split}.csv", "".join(f"{stem}.jpg,{stem}.txt\n" for stem in frames))
        for stem, boxes in frames.items():
            shares = [np.divide((x + w / 2, y + h / 2, w, h), (WIDTH, HEIGHT) * 2) for x, y, w, h in boxes]
            rows = (f"{label} {' '.join(map(str, box))}\n" for label, box in enumerate(shares))
            put(folder / "labels" / f"{stem}.txt", "".join(rows))
    put(root / "darknet" / "yolov3.cfg", CFG)
    put(root / "darknet" / "coco.names", "person\ncar\n")
    put(root / "darknet" / "yolov3.weights", struct.pack("<3iq", 0, 2, 5, 0) + bytes(4 * (7 + 7 * 27)))
    return root


@pytest.mark.parametrize("file", sorted(STUDIES.glob("*/*.toml")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_every_file_lists_its_runs_without_the_data(cli, file, tmp_path):
    outcome = cli("study", file, "--dry-run", "--data", tmp_path / "not yet")
    assert outcome.status == 0 and outcome.out.startswith("to do") and "only the file itself" in outcome.err


def test_the_small_studies_fit_the_real_data(real_data, tmp_path):
    for file in STUDIES.glob("small/*.toml"):
        assert Study(file, tmp_path, data=real_data).dry_run()


def test_crow_runs_end_to_end(data, tmp_path, quick, monkeypatch):
    file = STUDIES / "paper" / "crow.toml"
    # Seven detectors on three datasets, with and without CroW; then random crops, Mosaic, Unel, 2048 px, α and β.
    assert len(Study(file, tmp_path, data=data).dry_run()) == 3 * (42 + 3 + 2 + 2 + 1 + 4 + 5)
    monkeypatch.setattr(report, "section_plots", lambda section: [])
    settings = {"model": "toy", "epochs": 1, "batch_size": 1}
    results = crowsight.study(file, tmp_path, data=data, seeds=[0], settings=settings)
    assert not results.failures and results.unfinished == 0
    rows = results.rows_by_seed()
    assert {row["protocol"] for row in rows} == {"coco"} and {row["objects"] for row in rows} == {4}
    assert len(list(tmp_path.glob("presplit/*/val/images/P003?__1__0___0.png"))) == 2
    assert all(activations > weights for _, side, weights, activations, _ in results.memory.rows if side >= 1024)


def test_the_yolov3_study_runs_end_to_end(data, tmp_path, quick):
    settings = {"model": "darknet/yolov3.cfg", "anchors": "published", "epochs": 2, "max_side": 64, "tile_size": 64}
    results = crowsight.study(STUDIES / "paper" / "yolov3.toml", tmp_path, data=data, settings=settings)
    assert not results.failures and results.unfinished == 0
    assert len(list((tmp_path / "runs").iterdir())) == 3
    rows = [row for row in results.rows() if row["size"] == "all"]
    assert all(0 <= row[name] <= 1 for row in rows for name in ("AP50", "object_accuracy", "no_object_accuracy"))
    assert {row["objects"] for row in rows if row["evaluation"].startswith(("small", "big"))} == {2}
