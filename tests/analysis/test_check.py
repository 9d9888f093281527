import json
import shutil

import pytest
from PIL import Image

from crowsight import check

BOX = [5, 5, 10, 10]


def test_a_sound_dataset_passes(cli, coco_folder):
    outcome = cli("check", coco_folder({"train": {"1.png": [BOX], "2.png": []}, "val": {"1.png": [BOX]}}))
    assert (outcome.status, outcome.out) == (0, "No faults found.\n")


@pytest.mark.parametrize(
    ("box", "kind", "status"),
    [
        ([30, 30, 0, 5], "degenerate box", 0),
        ([30, 30, -9, 5], "inverted box", 1),
        ([70, 5, 9, 9], "box outside its image", 1),
        ([60, 5, 9, 9], "box over the edge", 0),
        (BOX, "duplicate box", 0),
        ([*BOX, 2], "duplicate box", 0),
        ([30, 30, 9, 9, 7], "broken label", 1),
    ],
)
def test_a_bad_box_is_named_by_file_and_row(cli, coco_folder, box, kind, status):
    outcome = cli("check", coco_folder({"train": {"a.png": [BOX], "b.png": [BOX, box]}}), "--json")
    (finding,) = json.loads(outcome.out)["findings"]
    assert (finding["kind"], outcome.status) == (kind, status)
    assert any(f"instances_train.json, {word} 3" in finding["message"] for word in ("row", "annotation"))


@pytest.mark.parametrize(
    ("damage", "kind", "status"),
    [
        (lambda path: path.unlink(), "missing image", 1),
        (lambda path: path.write_bytes(path.read_bytes()[:-600]), "unreadable image", 1),
        (lambda path: Image.new("RGB", (32, 24)).save(path), "wrong size", 1),
        (lambda path: shutil.copy(path.with_name("a.jpg"), path), "duplicate image", 0),
        (lambda path: shutil.copy(path, path.parents[1] / "val/c.jpg"), "shared between splits", 1),
    ],
)
def test_a_bad_image_is_named(cli, coco_folder, damage, kind, status):
    data = coco_folder({"train": {"a.jpg": [BOX], "b.jpg": [BOX]}, "val": {"c.jpg": [BOX]}})
    damage(data / "train/b.jpg")
    outcome = cli("check", data)
    heading, finding, _ = outcome.out.splitlines()
    assert outcome.status == status and f"{kind} (1)" in heading and "b.jpg" in finding


def test_copies_and_classes_are_followed_across_splits(coco_folder):
    data = coco_folder({"train": {"a_jpg.rf.01.png": [BOX]}, "val": {"a_jpg.rf.02.png": [[*BOX, 2]]}})
    assert {finding.kind for finding in check(data)} == {"copies in several splits", "class not in train"}


def test_fractions_mistaken_for_pixels_fail_and_a_long_list_says_what_it_leaves_out(cli, coco_folder):
    data = coco_folder({"train": {"a.png": [[n / 50, 0.5, 0.1, 0.1] for n in range(30)]}})
    outcome = cli("check", data)
    assert outcome.status == 1 and "no objects" in outcome.out and "and 10 more" in outcome.out
    assert cli("check", data, "--all").out.count(", row ") == 30
