from dataclasses import replace

import numpy as np
import pytest

from crowsight import CrowsightError, Dataset, Ignore, load_dataset, subset


def names_of(dataset):
    return [frame.file_name for frame in dataset.frames]


def counts(dataset):
    return np.bincount(dataset.boxes.labels[dataset.boxes.is_object]).tolist()


def test_classes_merge_and_drop_while_regions_and_ids_stay(labelled):
    data = labelled({"1": [0, 1, 2, 0], "2": [0]})
    data = replace(data, boxes=data.boxes.replace(labels=[0, 1, 2, -1, 0], ignore=[0, 0, 1, 3, 0]))
    kept = subset(data, rename=["b=v,c=v"], classes=["v"])
    assert (kept.names, kept.category_ids, len(kept)) == (("v",), (2,), 2)
    assert (kept.boxes.labels.tolist(), kept.boxes.ignore.tolist()) == ([0, 0, -1], [0, 1, 3])
    assert names_of(subset(data, classes=["b,c"], drop_empty=True)) == ["1"]


def test_visdrone_merges_into_two_classes(labelled):
    names = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"]
    merged = subset(labelled({"1": range(10)}, names), rename=["pedestrian-vehicle"])
    assert (merged.names, counts(merged)) == (("pedestrian", "vehicle"), [2, 8])


def test_the_classes_of_another_dataset_join_across_spellings(labelled, coco_folder):
    other = coco_folder({"val": {"a.png": []}}, names=["aeroplane", "sofa", "dog"])
    data = labelled({"1": [0, 1, 2]}, ["airplane", "kite", "couch"])
    assert subset(data, classes_of=other).names == ("airplane", "couch")


def test_size_filters_judge_every_object_of_an_image(labelled):
    data = labelled({"small": [(0, 5), (1, 9)], "mixed": [(0, 5), (1, 80)], "big": [(0, 80)], "empty": []})
    assert names_of(subset(data, smaller_than=0.01)) == ["small"]
    assert names_of(subset(data, larger_than=0.5)) == ["big"]
    assert names_of(subset(data, smaller_than=0.01, classes=["a"])) == ["small", "mixed"]
    assert subset(data, smaller_than=0.01, by_object=True).boxes.ignore.tolist() == [0, 0, 0, Ignore.REGION]


@pytest.mark.parametrize(("ratio", "expected"), [(1, [10, 10]), (1.5, [15, 10])])
def test_balancing_drops_images_first_and_never_makes_an_object_background(labelled, ratio, expected):
    data = labelled({str(n): [0, 0, 0] + [1] * (n < 10) for n in range(40)})
    balanced = subset(data, balance=True, balance_ratio=ratio)
    assert counts(balanced) == expected
    assert len(balanced) == 10 and len(balanced.boxes) == 40


def test_a_cap_is_seeded_shared_among_splits_and_keeps_the_balance(labelled):
    parts = [
        labelled({f"{s}{n}": [n % 2, 0] for n in range(size)}, split=s) for s, size in [("train", 80), ("val", 20)]
    ]
    data = Dataset.from_frames([*parts[0], *parts[1]])
    capped = subset(data, max_images=10, seed=1)
    assert (len(capped.split("train")), len(capped.split("val"))) == (8, 2)
    assert names_of(capped) == names_of(subset(data, max_images=10, seed=1)) != names_of(subset(data, max_images=10))
    assert counts(subset(data, max_images=10, balance=True).split("train")) == [8, 8]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"classes": ["z"]}, "a, b, c"),
        ({"rename": ["a"]}, "OLD=NEW"),
        ({"rename": ["pedestrian-vehicle"]}, "VisDrone"),
        ({"smaller_than": 6}, "between 0 and 1"),
        ({"larger_than": 0.9}, "No image"),
        ({"by_object": True}, "--smaller-than"),
    ],
)
def test_mistakes_are_named(labelled, settings, words):
    with pytest.raises(CrowsightError, match=words):
        subset(labelled({"1": [0]}), **settings)


def test_the_command_writes_surplus_objects_as_ignore_regions(cli, coco_folder, tmp_path):
    data = coco_folder({"train": {"a.png": [[0, 0, 9, 9], [20, 0, 9, 9], [40, 0, 9, 9, 2]]}})
    assert cli("subset", data, "--out", tmp_path / "out", "--balance", "--rename", "boat=ship").status == 0
    written = load_dataset(tmp_path / "out")
    assert (written.names, sorted(written.boxes.ignore)) == (("car", "ship"), [0, 0, Ignore.REGION])
    assert "in use" in cli("subset", data, "--out", data, "--overwrite").err


@pytest.mark.parametrize("command", ["subset", "split", "tile"])
def test_no_command_replaces_a_split_that_it_does_not_use(cli, coco_folder, command):
    data = coco_folder({"train": {"a.png": [[0, 0, 9, 9]], "b.png": [[0, 0, 9, 9]]}, "val": {"c.png": []}})
    assert "in use" in cli(command, data, "--split", "train", "--out", data / "val", "--overwrite").err
    assert (data / "val/c.png").exists()
