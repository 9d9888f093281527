import json
from dataclasses import replace

import numpy as np
import pytest

from crowsight import Boxes, CrowsightError, Dataset, Frame, evaluate
from crowsight.formats.results.classes import category_ids_for
from crowsight.formats.results.registry import RESULT_FORMATS, choose_format, read_results, write_results

NAMES = ("=car", "traffic light/red")
CORNERS = [(100.25, 120, 130, 160), (200, 20, 240, 50), (300, 220, 330, 250), (50, 300, 90, 330)]


def labelled(file_names=("a b.jpg", "clip/1.5.jpg", "empty.png"), ids=(0, 7, 9), category_ids=(0, 5)):
    frames = [Frame(name, None, 640, 480, id=image_id) for name, image_id in zip(file_names, ids, strict=True)]
    return Dataset(frames, Boxes(CORNERS, [0, 1, 1, 0], [0.9, 0.8, 0.7, 0.05], names=NAMES), [0, 0, 1, 1], category_ids)


def rows_of(truth):
    return [
        {"image_id": frame.id, "category_id": truth.category_ids[label], "bbox": [x1, y1, x2 - x1, y2 - y1], "score": 1}
        for frame, boxes in truth
        for label, (x1, y1, x2, y2) in zip(boxes.labels, boxes.xyxy.tolist(), strict=True)
    ]


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        (tmp_path / "found.json").write_text(json.dumps(rows))
        return tmp_path / "found.json"

    return save


def written(folder, truth, format, results=None):
    out = folder / f"found{RESULT_FORMATS[format].suffix}"
    write_results(out, iter(truth) if results is None else results, truth.names, truth.category_ids, format)
    return out


def assert_same(found, truth):
    order = np.argsort(-found.boxes.scores)
    assert found.frame_index[order].tolist() == truth.frame_index.tolist()
    assert found.boxes.labels[order].tolist() == truth.boxes.labels.tolist()
    np.testing.assert_allclose(found.boxes.xyxy[order], truth.boxes.xyxy, atol=1e-3)
    np.testing.assert_allclose(found.boxes.scores[order], truth.boxes.scores, atol=1e-6)


@pytest.mark.parametrize("format", RESULT_FORMATS)
def test_every_format_round_trips_even_with_a_bom_crlf_and_blank_rows(tmp_path, format):
    truth = labelled()
    out = written(tmp_path, truth, format)
    assert_same(read_results(out, truth), truth)
    for file in [out] if out.is_file() else out.rglob("*.txt"):
        file.write_bytes((file.read_text() + "\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert_same(read_results(out, truth), truth)


@pytest.mark.parametrize("format", RESULT_FORMATS)
def test_no_detections_score_0(tmp_path, format):
    truth = labelled()
    result = evaluate(truth, written(tmp_path, truth, format, [(frame, Boxes()) for frame in truth.frames]))
    assert result.AP == 0
    assert "no detections" in result.notes[0]


@pytest.mark.parametrize(
    ("format", "file", "first_line"),
    [
        ("visdrone", "P1.txt", "10.0,20.0,30.0,40.0,0.750000,5,-1,-1"),
        ("dota", "Task2_ship.txt", "P1 0.750000 10.0 20.0 40.0 60.0"),
        ("voc", "comp4_det_test_ship.txt", "P1 0.750000 11.0 21.0 40.0 60.0"),
        ("yolo", "P1.txt", "0 0.25000000 0.20000000 0.30000000 0.20000000 0.750000"),
    ],
)
def test_files_are_as_the_servers_want_them_and_best_first(tmp_path, format, file, first_line):
    boxes = Boxes([(1, 1, 2, 2), (10, 20, 40, 60)], scores=[0.25, 0.75], names=["ship"])
    out = written(tmp_path, Dataset([Frame("images/P1.png", None, 100, 200)], boxes, [0, 0], [5]), format)
    assert (out / file).read_text().splitlines()[0] == first_line


def test_csv_holds_no_formula(tmp_path):
    assert ",'=car," in written(tmp_path, labelled(), "csv").read_text()


@pytest.mark.parametrize("format", ["yolo", "dota"])
def test_clashing_names_write_nothing(tmp_path, format):
    with pytest.raises(CrowsightError, match="both be called a"):
        written(tmp_path, labelled(("a.jpg", "a.png", "b.jpg")), format)
    assert not list(tmp_path.iterdir())


def test_the_format_comes_from_the_flag_or_the_suffix(tmp_path):
    assert [choose_format(tmp_path / "a.JSON", None), choose_format(tmp_path / "a", "voc")] == ["coco", "voc"]
    for name, format in (("a", None), ("a.json", "dota"), ("a", "xml")):
        with pytest.raises(CrowsightError):
            choose_format(tmp_path / name, format)


@pytest.mark.parametrize("ids", [(0, 1, 2), (3, 1, 2), (90, 7, 1000), ("x", "007", "7")])
@pytest.mark.parametrize("category_ids", [(0, 1), (2, 1), (3, 90), ("c", "t")])
def test_any_ids_score_rightly(tmp_path, saved, ids, category_ids):
    truth = labelled(ids=ids, category_ids=category_ids)
    assert evaluate(truth, saved(rows_of(truth))).AP == 1
    # As written for a plain folder, by a model that numbers its classes otherwise.
    plain = labelled(ids=(None,) * 3, category_ids=(1, 2))
    assert evaluate(truth, written(tmp_path, plain, "coco")).AP == 1


@pytest.mark.parametrize(("ours", "theirs"), [("", "survey/val/"), ("val/images/", ""), ("", "C:\\survey\\")])
def test_either_side_may_have_more_folders(tmp_path, ours, theirs):
    truth, found = (labelled([f"{prefix}{name}.jpg" for name in "abc"]) for prefix in (ours, theirs))
    assert evaluate(truth, written(tmp_path, found, "coco")).AP == 1


def test_accents_may_be_stored_apart_as_on_macos(tmp_path):
    truth, found = (labelled([f"{stem}{index}.jpg" for index in range(3)]) for stem in ("caf\u00e9", "cafe\u0301"))
    assert evaluate(truth, written(tmp_path, found, "coco")).AP == 1


def test_splits_with_the_same_file_names_stay_apart(tmp_path):
    splits = ("train", "val", "test")
    frames = [Frame("1.jpg", tmp_path / split / "1.jpg", 640, 480, split, 1) for split in splits]
    found = labelled([f"{split}/1.jpg" for split in splits])
    truth, out = replace(found, frames=frames), written(tmp_path, found, "coco")
    result = evaluate(truth, out)
    assert (result.AP, result.to_dict()["detections"]) == (1, 2)
    assert "2 detections in images of other splits" in result.notes[0]
    with pytest.raises(CrowsightError, match="--split train"):
        evaluate(truth, written(tmp_path, found.select([0]), "coco"))


def test_an_ambiguous_name_is_refused(tmp_path):
    nested, flat = labelled(("x/1.jpg", "y/1.jpg", "2.jpg")), labelled(("1.jpg", "2.jpg", "3.jpg"))
    with pytest.raises(CrowsightError, match="could be any of"):
        read_results(written(tmp_path, flat, "coco"), nested)
    with pytest.raises(CrowsightError, match="Keep the rows of only one"):
        read_results(written(tmp_path, nested, "coco"), flat)


def test_labels_without_ids_join_on_the_stem(saved):
    rows = rows_of(labelled(ids=(139, "b", None)))
    assert evaluate(labelled(("000139.jpg", "b.jpg", "c.jpg"), (None,) * 3), saved(rows)).AP == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row, x, y, w, h: {"image_id": 404}, "unknown images: 404"),
        (lambda row, x, y, w, h: {"file_name": "other.jpg"}, "unknown images: 'other.jpg'"),
        (lambda row, x, y, w, h: {"category_id": row["category_id"] + 1}, "unknown category ids 1, 6"),
        (lambda row, x, y, w, h: {"category_name": "whale"}, "no class in common"),
        (lambda row, x, y, w, h: {"score": float("nan")}, "NaN"),
        (lambda row, x, y, w, h: {"score": "nan"}, "NaN"),
        (lambda row, x, y, w, h: {"bbox": [x, y, float("inf"), h]}, "Infinity"),
        (lambda row, x, y, w, h: {"bbox": [x, y, w]}, r"length 4.*\$\[0\]"),
        (lambda row, x, y, w, h: {"bbox": [x / 640, y / 480, w / 640, h / 480]}, "normalised"),
        (lambda row, x, y, w, h: {"bbox": [x, y, x + w, y + h]}, r"convention: corners \(x1"),
        (lambda row, x, y, w, h: {"bbox": [x + w / 2, y + h / 2, w, h]}, "convention: centres"),
        (lambda row, x, y, w, h: {"bbox": [y, x, h, w]}, "convention: y before x"),
    ],
)
def test_bad_results_get_their_cause(saved, change, cause):
    truth = labelled()
    with pytest.raises(CrowsightError, match=cause):
        evaluate(truth, saved([row | change(row, *row["bbox"]) for row in rows_of(truth)]))


def test_a_zero_is_never_silent(saved):
    rows = [row | {"bbox": [value / 4 for value in row["bbox"]]} for row in rows_of(labelled())]
    cut, apart = evaluate(labelled(), saved(rows)).notes
    assert "cut at a high threshold" in cut
    assert "No detection overlaps" in apart


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 0.5 0.5 0.1 0.1", "row 1: found 5 values"),
        ("2 0.5 0.5 0.1 0.1 0.9", "class 2"),
        ("0 50 50 9 9 0.9", "score"),
    ],
)
def test_bad_text_rows_get_their_cause(tmp_path, row, cause):
    (tmp_path / "empty.txt").write_text(row)
    with pytest.raises(CrowsightError, match=cause):
        read_results(tmp_path, labelled())


def test_a_model_takes_the_datasets_category_ids():
    dataset = Dataset([], Boxes(names=["aeroplane", "TV monitor"]), [], [4, 0])
    assert category_ids_for(["tv", "whale", "airplane"], dataset) == [0, 6, 4]
