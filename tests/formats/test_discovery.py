"""Finding the format, the splits and the images."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageOps

from crowsight.core.errors import CrowsightError
from crowsight.formats.load import load_dataset
from crowsight.images.read import read_frame

CAR = "0 0.2 0.4 0.2 0.4\n"


def places(path):
    dataset = load_dataset(path)
    return sorted((frame.split, frame.path and "/".join(frame.path.parts[-2:])) for frame in dataset.frames)


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_split(folder, coco):
    labels = {f"annotations/instances_{split}2017.json": coco("1.jpg", "2.jpg") for split in ("train", "val")}
    root = folder({**labels, "train2017/1.jpg": None, "train2017/2.jpg": None, "val2017/1.jpg": None})
    paths = [frame.path and frame.path.relative_to(root).as_posix() for frame in load_dataset(root).frames]
    assert paths == ["train2017/1.jpg", "train2017/2.jpg", "val2017/1.jpg", None]


def test_an_annotation_file_finds_the_images_above_it(folder, coco):
    root = folder({"annotations/val.json": coco("1.jpg"), "images/train/1.jpg": None, "images/valid/1.jpg": None})
    assert places(root / "annotations/val.json") == [("val", "valid/1.jpg")]


def test_lists_of_everything_results_and_other_tasks_add_nothing(folder, coco):
    files = {"all.json": coco("1.jpg", "2.jpg"), "train.json": coco("1.jpg"), "val.json": coco("2.jpg")}
    extras = {"found.json": [{"image_id": 0}], "captions_val.json": coco("2.jpg"), "annotations/notes.txt": "Hello"}
    root = folder({**files, **extras, "i/1.jpg": None, "i/2.jpg": None})
    assert places(root) == [("train", "i/1.jpg"), ("val", "i/2.jpg")]


def test_two_versions_of_the_labels_are_not_merged(folder, coco):
    with pytest.raises(CrowsightError, match=r"Both .*v1.json and .*v2.json"):
        load_dataset(folder({"v1.json": coco("1.jpg"), "v2.json": coco("1.jpg"), "1.jpg": None}))


def test_trainval_does_not_leak_val_into_train(folder):
    files = {f"Annotations/{stem}.xml": "<annotation/>" for stem in "ab"} | {f"JPEGImages/{s}.jpg": None for s in "ab"}
    lists = {"trainval": "a\nb\n", "val": "b\n", "car_test": "a -1\n"}
    root = folder(files | {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()} | {"Masks/a.png": None})
    assert places(root) == [("train", "JPEGImages/a.jpg"), ("val", "JPEGImages/b.jpg")]


@pytest.mark.parametrize(
    "config",
    [
        {"data.yaml": "train: ../a/images\nval: ../b/images\ntest: ../c/images\nnames: [car]"},
        {
            "set.yml": "path: /gone/for/good\ntrain: [a\\images]\nval: b.txt\nnames: {0: car}",
            "b.txt": "./b/images/1.jpg",
        },
        {
            "obj.data": "classes = 1\ntrain = data/t.txt\nvalid = data/v.txt\nnames = data/obj.names",
            "obj.names": "car\n",
            "t.txt": "data/a/images/1.jpg\ndata/a/images/2.jpg\n",
            "v.txt": "/home/someone/b/images/1.jpg\n",
        },
    ],
)
def test_yolo_configs_name_classes_and_splits(folder, config):
    images = dict.fromkeys(["a/images/1.jpg", "a/images/2.jpg", "b/images/1.jpg"])
    root = folder({**config, **images, "a/labels/1.txt": CAR, "b/labels/1.txt": CAR * 2})
    for source in (root, root / next(iter(config))):
        dataset = load_dataset(source)
        assert dataset.names == ("car",)
        assert sorted((frame.split, len(boxes)) for frame, boxes in dataset) == [("train", 0), ("train", 1), ("val", 2)]


def test_a_yolo_config_may_lie_far_from_its_data(folder):
    files = {
        f"data/{kind}/{split}/1.{suffix}": content
        for split in "ab"
        for kind, suffix, content in (("images", "jpg", None), ("labels", "txt", CAR))
    }
    root = folder({**files, "configs/cars.yaml": "path: ../data\ntrain: images/a\nval: images/b\nnc: 1"})
    assert places(root / "configs/cars.yaml") == [("train", "a/1.jpg"), ("val", "b/1.jpg")]


def test_clips_with_the_same_frame_names_stay_apart(folder):
    files = {
        f"clip{clip}/1.{suffix}": content for clip in range(12) for suffix, content in (("jpg", None), ("txt", CAR))
    }
    frames = load_dataset(folder(files)).frames
    assert len({frame.file_name for frame in frames}) == 12
    assert all(frame.path.parent == frame.label_file.parent for frame in frames)


def test_ambiguity_names_the_candidates(folder, coco):
    root = folder({"a.json": coco("a.jpg"), "a.jpg": None, "a.txt": CAR})
    with pytest.raises(CrowsightError, match=r"coco \(a.json\), yolo \(a.txt\).*--from"):
        load_dataset(root)
    assert load_dataset(root, "yolo").format == "yolo"


def test_a_folder_of_one_split_s_images_points_to_the_dataset(folder):
    with pytest.raises(CrowsightError, match=r"its val split, name .*my data é"):
        load_dataset(folder({"val/1.jpg": None}) / "val")


def test_a_link_that_leads_back_up_is_not_followed(folder):
    root = folder({"a.jpg": None, "a.txt": CAR})
    (root / "again").symlink_to(root.parent)
    assert len(load_dataset(root)) == 1


@pytest.mark.parametrize(
    ("orientation", "labelled_upright"),
    [(turn, True) for turn in range(1, 9)] + [(turn, False) for turn in range(5, 9)],
)
def test_boxes_lie_on_their_pixels_in_every_exif_orientation(folder, coco, orientation, labelled_upright):
    stored, exif = Image.new("L", (100, 50)), Image.Exif()
    stored.paste(255, (10, 5, 40, 15))
    exif[274] = orientation
    root = folder({"labels.json": ""})
    stored.save(root / "a.png", exif=exif)
    seen = ImageOps.exif_transpose(Image.open(root / "a.png")) if labelled_upright else stored
    x1, y1, x2, y2 = seen.getbbox()
    labels = coco("a.png", bbox=[x1, y1, x2 - x1, y2 - y1])
    labels["images"][0] |= {"width": seen.width, "height": seen.height}
    [(frame, boxes)] = load_dataset(folder({"labels.json": labels}))
    pixels = read_frame(frame).array[..., 0]
    rows, columns = np.nonzero(pixels)
    assert pixels.shape == (frame.height, frame.width)
    assert boxes.xyxy.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


@pytest.mark.parametrize(
    ("name", "format", "images", "boxes", "ignored"),
    [
        ("oil", "coco", {"train": 56, "val": 18}, 9988, 0),
        ("hit-uav", "voc", {"train": 360, "val": 90}, 3877, 38),
        ("drone-cars", "yolo", {"": 49}, 855, 0),
        ("visdrone/sample", "visdrone", {"": 7}, 841, 21),
        ("visdrone/val-labels", "visdrone", {"": 548}, 38759, 1378),
        ("seadronessee", "coco", {"val": 1547}, 9630, 0),
        ("dota", "dota", {"": 3}, 703, 27),
        ("coco", "coco", {"val": 50}, 377, 5),
        ("coco-results", "coco", {"val": 100}, 830, 9),
        ("voc", "voc", {"": 100}, 235, 38),
        ("yolo-csv", "yolo-csv", {"test": 3}, 5, 0),
        ("geo", "csv", {"": 1}, 61, 0),
    ],
)
def test_known_counts_of_real_datasets(real_data, name, format, images, boxes, ignored):
    dataset = load_dataset(real_data / name)
    assert (dataset.format, Counter(frame.split for frame in dataset.frames)) == (format, images)
    assert (dataset.boxes.is_object.sum(), len(dataset.boxes)) == (boxes, boxes + ignored)
