import json
import re
from dataclasses import replace

import pytest

from crowsight import stats


def test_counts_and_ratio_by_split(cli, coco_folder):
    data = coco_folder(
        {"train": {"a.png": [[0, 0, 16, 16], [8, 0, 16, 16]], "b.png": []}, "val": {"c.png": [[0, 0, 4, 4, 2]]}}
    )
    figures = json.loads(cli("stats", data, "--json").out)
    assert (figures["images"], figures["boxes"], figures["ignored"], figures["empty_images"]) == (3, 3, 0, 1)
    assert (figures["classes"], figures["splits"]["val"]["classes"]) == ({"car": 2, "boat": 1}, {"car": 0, "boat": 1})
    assert figures["foreground_ratio"] == pytest.approx((24 * 16 + 16) / (3 * 64 * 48))
    assert (figures["side"]["median"], figures["relative_size"]["max"]) == (16, pytest.approx(1 / 12))
    assert re.search(r"^Objects +1 +1$", cli("stats", data, "--split", "val").out, re.MULTILINE)


def test_ignored_boxes_are_not_foreground(labelled):
    data = labelled({"1": [(0, 10), (1, 50)]})
    measured = stats(replace(data, boxes=data.boxes.replace(ignore=[0, 2])))
    assert (measured.boxes, measured.ignored, measured.foreground_ratio) == (1, 1, pytest.approx(0.01))


def test_without_image_sizes_only_what_needs_them_is_missing(labelled):
    data = labelled({"1": [0]})
    figures = stats(replace(data, frames=[replace(data.frames[0], width=0, height=0)])).to_dict()
    assert (figures["side"]["max"], figures["relative_size"], figures["foreground_ratio"]) == (10, None, None)


def test_a_dataset_without_objects_gets_a_page(labelled, tmp_path):
    assert stats(labelled({"1": []}), report=tmp_path / "a.html").foreground_ratio == 0
    assert "Objects" in (tmp_path / "a.html").read_text()


def test_the_page_stands_alone_and_names_stay_text(cli, coco_folder, tmp_path):
    data = coco_folder({"train": {"a.png": [[0, 0, 16, 16], [30, 9, 8, 8, 2]]}}, names=["<script>x</script>", "$_^"])
    assert cli("stats", data, "--report", tmp_path / "a.html").status == 0
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 8
    assert "already exists" in cli("stats", data, "--report", tmp_path / "a.html").err


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("coco", (50, 377, 5)),
        ("voc", (100, 235, 38)),
        ("dota", (3, 703, 27)),
        ("visdrone/val-labels", (548, 38759, 1378)),
    ],
)
def test_known_counts(real_data, name, expected):
    measured = stats(real_data / name)
    assert (measured.images, measured.boxes, measured.ignored) == expected


def test_the_smallest_tile_size_is_the_default_detectors(labelled):
    from crowsight.models.crownet.detector import CrowNet

    assert stats(labelled({"1": [(0, 4)]})).to_dict()["tile_size"] == CrowNet.training_defaults["tile_size"]
