"""Any labels or results give a dataset that the rest can work with, or one message."""

import json

import pytest
from PIL import Image

from crowsight.analysis.check import check
from crowsight.api.datasets import stats
from crowsight.api.evaluate import evaluate
from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.formats.load import load_dataset
from crowsight.formats.registry import FORMATS, WRITABLE
from crowsight.formats.results.registry import RESULT_FORMATS, write_results
from crowsight.formats.save import save_dataset

ROWS = "0 0.2 0.4 0.2 0.4\n1 0.1 0.1 0.5 0.1 0.5 0.6\n"
REGION = {"original_width": 100, "original_height": 50, "id": "r", "type": "rectanglelabels"}
VALUES = [
    {"x": 10, "y": 20, "width": 20, "height": 40, "rotation": 30, "rectanglelabels": ["car"]},
    {"x": 50, "y": 50, "radiusX": 5, "radiusY": 9, "ellipselabels": ["boat"]},
    {"points": [[1, 2], [30, 4], [5, 60]], "polygonlabels": ["car"]},
]
SHAPES = [
    {"label": "car", "points": [[10, 10], [30, 30]], "shape_type": kind, "flags": {"difficult": False}}
    for kind in ("rectangle", "circle", "line")
]
UNWRITTEN = {
    "darknet": {
        "a.txt": ROWS,
        "obj.data": "classes = 2\ntrain = train.txt\nnames = obj.names\n",
        "obj.names": "car\nboat\n",
        "train.txt": "data/a.jpg\n",
    },
    "yolo-csv": {"labels/a.txt": ROWS, "train.csv": "image,text\na.jpg,a.txt\n"},
    "bare-csv": {"a.csv": "a.jpg,1,2,30,40,car\nb.jpg,,,,,\n"},
    "cvat": {
        "a.xml": """<annotations><meta><task><labels><label><name>car</name></label></labels>
        <original_size><width>100</width><height>50</height></original_size></task></meta>
        <image id="0" name="a.jpg" width="100" height="50" subset="train">
        <box label="car" xtl="1" ytl="2" xbr="30" ybr="40" rotation="20"><attribute name="difficult">1</attribute></box>
        <polygon label="car" points="1,2;30,4;5,40"/><ellipse label="car" cx="20" cy="20" rx="5" ry="9"/>
        <mask label="car" left="1" top="2" width="3" height="4"/></image>
        <track id="0" label="car"><box frame="3" outside="0" xtl="1" ytl="2" xbr="30" ybr="40"/></track>
        </annotations>"""
    },
    "label-studio": {
        "a.json": [
            {
                "data": {"image": "/data/upload/0123abcd-a.jpg"},
                "annotations": [{"result": [REGION | {"value": value, "id": id} for id, value in enumerate(VALUES)]}],
            },
            {"image": "b.jpg", "annotation_id": 2, "label": [REGION | VALUES[0]]},
        ]
    },
    "labelme": {"a.json": {"shapes": SHAPES, "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 50}},
}


@pytest.fixture
def dataset(tmp_path):
    Image.new("RGB", (100, 50)).save(image := tmp_path / "a.jpg")
    corners, meta = [[10, 10, 30, 30], [40, 5, 60, 45], [70, 10, 90, 20]], {"altitude": 30, "video": "v", "gsd": 0.5}
    boxes = Boxes(corners, [0, 1, 1], names=("car", "boat"), ignore=[0, 0, 1], columns={"occlusion": [0, 1, 0]})
    return Dataset.from_frames((Frame(f"{s}.jpg", image, 100, 50, s, meta=meta), boxes) for s in ("train", "val"))


def text_files(folder):
    return sorted(path for path in folder.rglob("[!.]*.*") if path.suffix != ".jpg")


@pytest.mark.parametrize("format", [*WRITABLE, *UNWRITTEN])
def test_labels(fuzz, dataset, tmp_path, format):
    root = tmp_path / "data"
    if format in WRITABLE:
        save_dataset(dataset, root, format)
    else:
        for name, content in {"a.jpg": "", **UNWRITTEN[format]}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=0))
        (tmp_path / "a.jpg").replace(root / "a.jpg")
    outputs = iter(range(10**9))

    def use():
        try:
            loaded = load_dataset(root)
        except CrowsightError:
            check(root)
            raise
        stats(loaded)
        number = next(outputs)
        save_dataset(loaded, tmp_path / f"out{number}", WRITABLE[number % len(WRITABLE)])
        evaluate(loaded, loaded.select_boxes(loaded.boxes.is_object), split="all").to_dict()

    fuzz(text_files(root), use, rounds=20)


def test_every_label_format_is_fuzzed():
    assert {*WRITABLE, *UNWRITTEN} >= FORMATS.keys() - {"gis"}  # which GDAL parses


@pytest.mark.parametrize("format", RESULT_FORMATS)
def test_results(fuzz, dataset, tmp_path, format):
    out = tmp_path / f"results/found{RESULT_FORMATS[format].suffix}"
    write_results(out, dataset, dataset.names, format=format)
    fuzz(text_files(out.parent), lambda: evaluate(dataset, out, split="all").to_dict(), rounds=20)
