"""A broken file gets one message with the file, the row and what was expected."""

import os

import pytest

from crowsight.core.errors import CrowsightError
from crowsight.formats.limits import MAX_FILE_BYTES
from crowsight.formats.load import load_dataset

CAR = "0 0.2 0.4 0.2 0.4\n"
HEADER = "image_path,xmin,ymin,xmax,ymax,label\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": '{"images": [\n{"id": 1,}]}'}, r"a.json, line 2: not valid JSON"),
        ({"annotations/a.json": ""}, r"a.json, line 1: not valid JSON"),
        ({"a.json": '{"images": []}'}, r"a.json: .*categories"),
        ({"a.json": '{"images": [], "categories": []}'}, "name no image"),
        ({"a.json": '{"images": [], "info": ' + "[" * 100_000}, "nested too deeply"),
        ({"a.json": '{"images": []}'.encode("utf-16")}, "not UTF-8"),
        ({"a.xml": "<annotation>\n<object></annotation>"}, r"a.xml is not valid XML: .*line 2"),
        ({"a.xml": "<annotation><object><name>a</name><bndbox/></object></annotation>"}, r"object 1: .*<xmin>"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>'}, "never expanded"),
        ({"a.xml": "<annotation>" + "<a>" * 100 + "</a>" * 100 + "</annotation>"}, "nested over"),
        ({"a.xml": "<annotation><size><width>2e6</width><height>9</height></size></annotation>"}, "1,000,000"),
        ({"a.txt": CAR + "0 0.2 0.4 0.2\n"}, r"a.txt, row 2: expected 5 numbers"),
        ({"a.txt": "0 0.2 0.4 0.2\n"}, r"a.txt, row 1: expected 5 numbers"),
        ({"a.txt": CAR + "\n0 0.2 nan 0.2 0.1\n"}, r"a.txt, row 3: expected a number for y centre"),
        ({"labels/a.txt": "0 20 20 10 10\n"}, r"a.txt, row 1: expected fractions"),
        ({"a.txt": "1" + CAR[1:], "classes.txt": "car"}, r"a.txt, row 1: unknown class 1"),
        ({"a.txt": "999999999" + CAR[1:]}, "unknown class"),
        ({"a.txt": CAR, "data.yaml": "names: [car]\nnc: 2"}, "nc: 2"),
        ({"a.txt": CAR, "data.yaml": "nc: 1\nnames: [car"}, r"data.yaml, line 2: not valid YAML"),
        ({"a.txt": CAR, "data.yaml": "names: !!python/tuple [car]"}, "never run"),
        ({"a.txt": CAR, "data.yaml": "names: " + "[" * 1000}, "nested over"),
        ({"annotations/a.txt": "1,1,5,5,1,4,0,0\n1,,5,5,1,4,0,0"}, r"row 2: expected a number for top, found nothing"),
        ({"annotations/a.txt": "1,1,5,5,1,12,0,0"}, r"row 1: unknown class 12"),
        ({"labelTxt/a.txt": "gsd:1\n0 0 9 0 9 9 ship 0"}, r"a.txt, row 2: expected x1 y1"),
        ({"a.csv": HEADER + "a.jpg,1,1,x,5,car"}, r"a.csv, row 2: expected a number for xmax, found 'x'"),
        ({"a.csv": HEADER + "a.jpg,1,5,1,5,9,9,car"}, r"a.csv, row 2: found 8 values under a header of 6"),
        ({"a.csv": HEADER + "a.jpg,1,1,1e12,5,car"}, r"a.csv, row 2: .*finite numbers"),
        ({"a.csv": (HEADER + "a.jpg,1,1,5,5,vélo").encode("cp1252")}, r"a.csv, line 2: the text is not UTF-8"),
        ({"labels.csv": "image,x,y\n"}, "expected a header with image_path, xmin"),
        ({"train.csv": "a.jpg,a.txt\n"}, r"train.csv, row 1: .*no file 'a.txt'"),
        ({"a.json": {"images": [{"id": 1, "width": "nan"}], "categories": []}}, r"a.json: .*images\[0\].width"),
        ({"a.json": [{"image": "a.jpg", "annotation_id": 1, "label": [{"rotation": "inf"}]}]}, "task 1: .*rotation"),
        ({"a.txt": CAR, "data.yaml": 'names: ["\\U7fffffff"]'}, "not valid YAML"),
        ({"a.txt": CAR, "data.yaml": "names: {0: car, 65536: boat}"}, "from 0 to 2,002"),
        ({"a.txt": "65536" + CAR[1:]}, "unknown class 65536"),
        ({"model.safetensors": b""}, "is a run folder"),
        ({"set.zip": b""}, "unpack it"),
        ({"annotations.json": [{"image_id": 1}]}, "with --results"),
    ],
)
def test_message(folder, files, message):
    with pytest.raises(CrowsightError, match=message):
        load_dataset(folder({"a.jpg": None, **files}))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"bbox": [1, 2, 3]}, "length 4"), ({"category_id": 9}, "category_id 9"), ({"image_id": 9}, "image_id 9")],
)
def test_a_broken_coco_annotation_is_refused_or_collected(folder, coco, change, message):
    labels = coco("1.jpg", "2.jpg", "3.jpg")
    labels["annotations"][1] |= change
    root, faults = folder({"a.json": labels}), []
    with pytest.raises(CrowsightError, match=f"a.json, annotation 2: .*{message}"):
        load_dataset(root)
    assert load_dataset(root, on_fault=faults.append).boxes.columns["row"].tolist() == [1, 3]
    assert len(faults) == 1


def test_a_broken_split_is_reported_not_left_out(folder, coco):
    with pytest.raises(CrowsightError, match=r"instances_val\.json"):
        load_dataset(folder({"instances_train.json": coco("1.jpg"), "instances_val.json": ""}))


def test_a_file_past_the_limit_is_not_read(folder):
    path = folder({"a.json": '{"images": ['}) / "a.json"
    os.truncate(path, MAX_FILE_BYTES + 1)
    with pytest.raises(CrowsightError, match="the limit"):
        load_dataset(path)


def test_odd_boxes_and_unreadable_images_are_kept_for_check(folder):
    rows = "a.jpg,5,5,5,5,car\na.jpg,9,9,2,2,car\na.jpg,-5,0,500,9,car\n"
    dataset = load_dataset(folder({"a.jpg": b"not a picture", "a.csv": HEADER + rows}))
    assert dataset.boxes.xyxy.tolist() == [[5, 5, 5, 5], [9, 9, 2, 2], [-5, 0, 500, 9]]
    assert dataset.boxes.columns["row"].tolist() == [2, 3, 4] and dataset.frames[0].width == 0
