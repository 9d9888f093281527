import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import crowsight
from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.reports.draw import draw_boxes


def names(rows):
    return [row["file_name"] for row in rows]


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_folders_are_read_recursively_and_named_relative_to_the_source(survey):
    for name in ("a/1.png", "a/day 2/é.PNG", "a/._1.png"):
        survey.photo(name)
    rows = survey.rows("a")
    assert names(rows) == ["1.png", "day 2/é.PNG"]
    assert rows[0]["bbox"] == [10, 20, 10, 10] and [row["image_id"] for row in rows] == [1, 2]


@pytest.mark.parametrize("sources", [["*/1.png"], ["a", "b"], ["a/1.png", "b/1.png", "a"], ["**/*.png"], ["[ab]"]])
def test_equal_names_stay_apart_and_no_file_comes_twice(survey, sources):
    survey.photo("a/1.png")
    survey.photo("b/1.png")
    assert names(survey.rows(*sources)) == ["a/1.png", "b/1.png"]


@pytest.mark.parametrize("source", [["data"], ["data/annotations/val.json"], ["data", "--split", "val"]])
def test_a_dataset_lends_its_own_ids(survey, source):
    survey.photo("data/val/x.png")
    labels = {
        "images": [{"id": 70, "file_name": "x.png", "width": 96, "height": 64}],
        "categories": [{"id": 9, "name": "boat"}],
        "annotations": [{"id": 1, "image_id": 70, "category_id": 9, "bbox": [10, 20, 10, 10]}],
    }
    Path("data/annotations").mkdir()
    Path("data/annotations/val.json").write_text(json.dumps(labels))
    (row,) = survey.rows(*source)
    assert (row["image_id"], row["category_id"]) == (70, 9)


def test_a_servers_files_name_images_without_their_splits_folder(survey):
    survey.photo("data/test/images/P1.png")
    survey("data", "--out", "found", "--format", "dota")
    assert Path("found/Task2_boat.txt").read_text().split()[0] == "P1"


def test_a_corrupt_file_is_passed_over_and_never_looks_empty(survey):
    survey.photo("a/=found.png", colour=(0, 255, 0))
    survey.photo("a/empty.png", [])
    Path("a/cut.png").write_bytes(Path("a/empty.png").read_bytes()[:60])
    arguments = "a", "--out", "found.json", "--summary", "images.csv"
    outcome = survey(*arguments)
    assert outcome.status == 1 and "cut.png" in outcome.err
    assert [(row["file_name"], row["status"], row["count_=buoy"]) for row in table("images.csv")] == [
        ("'=found.png", "found", "1"),
        ("cut.png", "failed", ""),
        ("empty.png", "empty", "0"),
    ]
    survey.photo("a/cut.png")
    assert survey(*arguments, "--overwrite").status == 0
    assert survey.network.calls == 3 and len(json.loads(Path("found.json").read_text())) == 2


def test_nothing_is_written_when_every_file_fails(survey):
    Path("x.jpg").write_text("not a picture")
    assert survey("x.jpg", "--out", "found.json").status == 1
    assert sorted(path.name for path in Path().iterdir()) == ["model", "x.jpg"]


def test_the_summary_has_the_position_and_time(survey):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 36.0), 6: 120.5})
    exif.get_ifd(0x8769).update({36867: "2024:05:06 07:08:09", 36881: "-04:00"})
    Image.fromarray(survey.scene([])).save("a.jpg", exif=exif)
    survey.rows("a.jpg", "--summary", "images.csv")
    (row,) = table("images.csv")
    expected = ["-33.5", "-70.26", "120.5", "2024-05-06T07:08:09-04:00"]
    assert [row[key] for key in ("latitude", "longitude", "altitude", "time")] == expected


def test_a_stopped_job_resumes_without_repeating_or_losing_an_image(survey):
    for index in range(6):
        survey.photo(f"a/{index}.png", [(index, 5, 30, 30)])
    survey.network.dies_at = 3
    assert survey("a", "--out", "out.json").status != 0 and not Path("out.json").exists()
    with Path("out.json.progress").open("ab") as journal:
        journal.write(b'{"file_name":"3.png","key":1,"bo')
    survey.network.dies_at = None
    assert "unfinished job" in survey("a", "--out", "out.json", "--min-score", "0.7").err
    survey.photo("a/00-late.png")
    assert survey("a", "--out", "out.json").status == 0 and survey.network.calls == 7
    assert json.loads(Path("out.json").read_text()) == survey.rows("a")
    assert not Path("out.json.progress").exists()


@pytest.mark.parametrize("first", [0, 1])
def test_shards_together_are_the_whole_job(survey, first):
    for index in range(5):
        survey.photo(f"a/{index}.png")
    parts = [row for i in range(3) for row in survey.rows("a", "--shard", f"{first + i}/3")]
    assert sorted(parts, key=lambda row: row["image_id"]) == survey.rows("a")


def test_recall_picks_the_threshold(survey):
    survey.photo("a.png", colour=(180, 0, 0))
    assert [len(survey.rows("a.png", "--recall", share)) for share in (0.5, 0.8)] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere --out x.json", "does not exist"),
        ("*.jpg --out x.json", "matches no"),
        ("a --out x.txt", "implies no format"),
        ("a --out x.json --format gpkg", "does not fit"),
        ("a --out x.gpkg", "not georeferenced"),
        ("a --out taken.json", "already exists"),
        ("a --out a --format yolo --overwrite", "would replace"),
        ("a --out x.json --draw a --overwrite", "a source"),
        ("a --out x.json --summary x.json", "Keep the outputs apart"),
        ("a --out x.json --shard 3/2", "I/N"),
        ("a --out x.json --recall 0.99", "at most 0.9"),
        ("a --out x.json --recall 0.5 --min-score 0.5", "not both"),
    ],
)
def test_a_mistake_is_refused_before_any_work(survey, arguments, message):
    survey.photo("a/1.png")
    Path("taken.json").write_text("mine")
    outcome = survey(*arguments.split())
    assert outcome.status == 1 and message in outcome.err and survey.network.calls == 0
    assert sorted(path.name for path in Path().iterdir()) == ["a", "model", "taken.json"]


def test_pictures_are_kept_and_never_taken_for_sources(survey):
    survey.photo("a/day/1.png")
    assert names(survey.rows("a", "--draw", "a/pictures")) == names(survey.rows("a")) == ["day/1.png"]
    assert Image.open("a/pictures/day/1.png").size == (96, 64)
    assert "already exists" in survey("a", "--out", "other.json", "--draw", "a/pictures").err


def test_drawing_hides_no_small_object_even_in_a_crowd():
    rgb = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    corners = [(x, y, x + 10, y + 10) for x in range(0, 190, 11) for y in range(0, 120, 25)]
    picture = draw_boxes(rgb, Boxes(corners, names=["swimmer"]))
    assert (picture != rgb).any()
    assert all(np.array_equal(picture[y1:y2, x1:x2], rgb[y1:y2, x1:x2]) for x1, y1, x2, y2 in corners)


def test_predictions_can_be_corrected_in_cvat_and_label_studio(survey):
    survey.photo("a/r&d/1.png", [(24, 16, 48, 48)])
    for format in ("cvat", "label-studio"):
        assert survey("a", "--out", format, "--format", format).status == 0
    image = ElementTree.parse("cvat/annotations.xml").find("image")
    assert Path("cvat/images", image.get("name")).is_file() and image.find("box").get("xbr") == "48.00"
    (task,) = json.loads(Path("label-studio/tasks.json").read_text())
    assert task["data"]["image"] == "/data/local-files/?d=a/r%26d/1.png"
    value = task["predictions"][0]["result"][0]["value"]
    assert value == {"x": 25, "y": 25, "width": 25, "height": 50, "rectanglelabels": ["boat"]}


def test_python_streams_any_source_lazily(survey):
    survey.photo("a.png")
    Path("bad.png").touch()

    def endless():
        yield from ("a.png", Image.open("a.png"), "bad.png")
        while True:
            yield survey.scene([(10, 20, 20, 30)])

    stream = crowsight.predict(survey.model(), endless())
    file, pillow, bad, array = (next(stream) for _ in range(4))
    for each in (file, pillow, array):
        assert each.boxes.xyxy.tolist() == [[10, 20, 20, 30]] and (each.width, each.height) == (96, 64)
    with pytest.raises(CrowsightError, match=r"bad\.png"):
        len(bad.boxes)
