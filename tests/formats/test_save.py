import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from pycocotools.coco import COCO

from crowsight.core.boxes import ANY_CLASS, Boxes, Ignore
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.formats.load import load_dataset
from crowsight.formats.registry import WRITABLE
from crowsight.formats.save import save_dataset

NAMES = ("=car", "<b&b>", "船", "no")
side = st.floats(0, 25, width=32)
box_rows = st.lists(st.tuples(side, side, side, side, st.integers(0, 3), st.sampled_from(Ignore)), max_size=4)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "image.jpg"
    Image.new("RGB", (100, 50)).save(path)
    return path


def boxes_from(rows):
    xyxy = [(x, y, x + width, y + height) for x, y, width, height, _, _ in rows]
    labels = [ANY_CLASS if ignore == Ignore.REGION else label for *_, label, ignore in rows]
    return Boxes(xyxy, labels, names=NAMES, ignore=[row[-1] for row in rows])


@pytest.mark.parametrize("format", WRITABLE)
@settings(max_examples=12)
@given(st.lists(box_rows, min_size=1, max_size=3), st.booleans())
def test_round_trips_keep_every_box(image, format, frame_rows, has_splits):
    splits = ("train", "val", "test") if has_splits and len(frame_rows) > 1 else ("",) * 3
    labelled = [(Frame(f"é {i}.jpg", image, 100, 50, splits[i]), boxes_from(rows)) for i, rows in enumerate(frame_rows)]
    with tempfile.TemporaryDirectory() as scratch:
        save_dataset(Dataset.from_frames(labelled, NAMES), Path(scratch, "out"), format)
        loaded = load_dataset(Path(scratch, "out"))
    assert (loaded.format, loaded.names) == (format, NAMES)
    for (frame, boxes), (new, found) in zip(labelled, sorted(loaded, key=lambda pair: pair[0].file_name), strict=True):
        assert (new.file_name, new.split, new.width, new.path.name) == (
            frame.file_name,
            frame.split,
            100,
            frame.file_name,
        )
        expected = boxes[boxes.is_object] if format == "yolo" else boxes
        assert_allclose(found.xyxy, expected.xyxy, atol=1e-3)
        assert found.labels.tolist() == expected.labels.tolist()
        assert found.is_object.tolist() == expected.is_object.tolist()
        if format in ("coco", "voc", "csv"):
            assert found.ignore.tolist() == expected.ignore.tolist()


@pytest.mark.parametrize(("category", "image_id"), [(0, 0), (1, "a-1"), (90, 7)])
def test_coco_ids_and_areas_come_back_exactly(folder, coco, tmp_path, category, image_id):
    labels = coco("a.jpg", category_id=category, image_id=image_id, area=1481.3806499999994, bbox=[0.1234567, 2, 3, 4])
    labels["images"][0]["id"], labels["categories"][0]["id"] = image_id, category
    save_dataset(load_dataset(folder({"a.json": labels, "a.jpg": None})), tmp_path / "out")
    written = COCO(tmp_path / "out/annotations/instances.json")
    assert written.anns[0] == labels["annotations"][0] | {"iscrowd": 0}
    assert (list(written.imgs), list(written.cats)) == ([image_id], [category])


@pytest.mark.parametrize(
    ("format", "file", "text"),
    [
        ("visdrone", "annotations/a.txt", "1,2,5,5,0,0,0,0\n1,2,5,6,1,4,1,2\n3,3,5,5,0,11,0,0\n"),
        ("dota", "labelTxt-v1.5/a.txt", "imagesource:GF\ngsd:0.5\n20 10 30.5 20 20 30 10 20 ship 2\n"),
    ],
)
def test_a_format_s_own_files_come_back_to_the_letter(folder, tmp_path, format, file, text):
    save_dataset(load_dataset(folder({file: text, "images/a.jpg": None})), tmp_path / "out", format)
    assert (tmp_path / "out" / file).read_text() == text


def test_what_yolo_cannot_hold_is_counted(image, tmp_path):
    boxes = Boxes([[-5, 0, 9, 9], [9, 9, 2, 2], [0, 0, 5, 5]], names=["car"], ignore=[0, 0, Ignore.REGION])
    notes = " ".join(
        save_dataset(Dataset.from_frames([(Frame("a.jpg", image, 100, 50), boxes)]), tmp_path / "o", "yolo")
    )
    assert "1 were clipped" in notes and "off the image: 1 were left out" in notes and "ignore regions: 1" in notes
    assert_allclose(np.loadtxt(tmp_path / "o/labels/a.txt"), [0, 0.045, 0.09, 0.09, 0.18])


@pytest.mark.parametrize("format", WRITABLE)
def test_names_stay_inside_the_output_and_apart(image, tmp_path, format):
    names = [
        "../../a.jpg",
        f"{tmp_path}/a.jpg",
        "..\\A.png",
        "images/a.jpg",
        "b/a.jpg",
        ".a.jpg",
        "",
        "x" * 300,
        "=1\n.jpg",
    ]
    labelled = [
        (Frame(name, image, 100, 50, "../up"), Boxes([[0, 0, i + 1, 9]], names=["car"])) for i, name in enumerate(names)
    ]
    out = tmp_path / "one/two/out"
    save_dataset(Dataset.from_frames(labelled), out, format)
    assert all(path.is_relative_to(out) for path in tmp_path.rglob("*") if path.is_file())
    loaded = load_dataset(out)
    assert len({frame.path for frame in loaded.frames} - {None}) == len(names)
    assert sorted(loaded.boxes.xyxy[:, 2].round()) == list(range(1, len(names) + 1))


def test_csv_cells_are_no_formulas(image, tmp_path):
    boxes = Boxes([[0, 0, 5, 5]], names=["@SUM(1)"])
    save_dataset(Dataset.from_frames([(Frame("=a.jpg", image, 100, 50), boxes)]), tmp_path / "out", "csv")
    assert "\n'=a.jpg,0,0,5,5,'@SUM(1)," in (tmp_path / "out/labels.csv").read_text()


def test_a_failed_write_leaves_nothing(folder, tmp_path):
    dataset = load_dataset(folder({"annotations/1.txt": "1,1,5,5,1,4,0,0"}))
    with pytest.raises(CrowsightError, match=r"size of 1\.jpg is unknown"):
        save_dataset(dataset, tmp_path / "out", "yolo")
    assert [path.name for path in tmp_path.iterdir()] == ["my data é"]


def test_convert_spares_its_source_and_what_exists(cli, folder, coco):
    root = folder({"a.json": coco("a.jpg"), "images/a.jpg": None, "notes/keep.md": "mine"})
    convert = ("convert", root, "--format", "coco", "--out")
    assert "1 images with 1 boxes" in cli(*convert, root / "copy").out
    assert "already exists" in cli(*convert, root / "copy").err
    assert cli(*convert, root / "copy", "--overwrite").status == 0
    assert len(load_dataset(root)) == 1
    for out in (root, root / "images", root / "notes"):
        assert cli(*convert, out, "--overwrite").status == 1
    assert json.loads((root / "a.json").read_text()) == coco("a.jpg") and (root / "notes/keep.md").exists()
