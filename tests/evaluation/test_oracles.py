"""The same numbers as the reference scorers."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import crowsight

SEEDS = st.integers(0, 10_000)
REAL = [
    ("seadronessee/instances_val.json", "seadronessee/result_all_classes.json"),
    ("coco-results/instances_val2014_100.json", "coco-results/instances_val2014_fakebbox100_results.json"),
]


def pycocotools(labels, results, cap=100):
    truth = COCO()
    truth.dataset = {"info": {}} | json.loads(labels.read_text())
    for annotation in truth.dataset["annotations"]:
        annotation.setdefault("iscrowd", 0)
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    scorer.params.maxDets = sorted({1, min(10, cap), cap})
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][..., -1], scorer.eval["recall"]


def mean(values):
    return values[values >= 0].mean() if (values >= 0).any() else None


def assert_equals_pycocotools(labels, results, cap=100):
    precision, recall = pycocotools(labels, results, cap)
    ours = crowsight.evaluate(labels, results, max_detections=cap)
    pairs = [(ours.AP, precision[..., 0]), (ours.AP50, precision[0, ..., 0]), (ours.AP75, precision[5, ..., 0])]
    pairs += [(ours.AR, recall[:, :, 0, -1]), (ours.recall_by_cap["AR1"], recall[:, :, 0, 0])]
    for index, size in enumerate(("small", "medium", "large"), 1):
        pairs += [
            (ours.by_size[size]["AP"], precision[..., index]),
            (ours.by_size[size]["AR"], recall[:, :, index, -1]),
        ]
    listed = sorted(category["id"] for category in json.loads(labels.read_text())["categories"])
    for category, scores in zip(ours.matching.truth.category_ids, ours.per_class.values(), strict=True):
        pairs.append((scores and scores.AP, precision[:, :, listed.index(category), 0]))
    assert [value for value, _ in pairs] == pytest.approx([mean(values) for _, values in pairs], abs=1e-9)


def tidecv_run(labels, results):
    tidecv = pytest.importorskip("tidecv")
    document, truth, found = json.loads(labels.read_text()), tidecv.Data("truth"), tidecv.Data("found")
    for image in document["images"]:
        truth.add_image(image["id"], image["file_name"])
    for row in document["annotations"]:
        add = truth.add_ignore_region if row.get("iscrowd") else truth.add_ground_truth
        add(row["image_id"], row["category_id"], row["bbox"])
    for row in json.loads(results.read_text()):
        found.add_detection(row["image_id"], row["category_id"], row["score"], row["bbox"])
    return tidecv.TIDE().evaluate(truth, found)


def gains(errors):
    return {error.short_name: gain / 100 for error, gain in errors.items()}


def assert_equals_tidecv(labels, results):
    run, ours = tidecv_run(labels, results), crowsight.evaluate(labels, results, max_detections=100)
    assert ours.tide == pytest.approx(gains(run.fix_main_errors()), abs=1e-9)
    assert ours.tide_totals == pytest.approx(gains(run.fix_special_errors()), abs=1e-9)
    tiny = pytest.importorskip("tidecv").Qualifier("", lambda row: 16**2 <= row["bbox"][2] * row["bbox"][3] < 32**2)
    expected = gains(run.fix_main_errors(qual=tiny))
    assert {name: ours.tide_by_size["16 to 32 px"][name] for name in expected} == pytest.approx(expected, abs=1e-9)


@given(SEEDS, st.sampled_from([2, 100, 500]))
def test_coco_equals_pycocotools(random_files, seed, cap):
    assert_equals_pycocotools(*random_files(seed), cap)


@given(SEEDS)
def test_tide_equals_tidecv(random_files, seed):
    assert_equals_tidecv(*random_files(seed))


@pytest.mark.parametrize(("labels", "results"), REAL)
def test_coco_equals_pycocotools_on_real_files(real_data, labels, results):
    assert_equals_pycocotools(real_data / labels, real_data / results)


def test_tide_equals_tidecv_on_real_files(real_data):
    assert_equals_tidecv(*(real_data / name for name in REAL[0]))


def plain_voc(folder, name, number, threshold, eleven_points):
    """VOC's rules as a loop over the raw files, sharing no code with the product."""
    objects, detections = {}, []
    for file in sorted(folder.glob("Annotations/*.xml")):
        objects[file.stem] = [
            ([float(each.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")], each)
            for each in ElementTree.parse(file).findall("object")
            if each.findtext("name") == name
        ]
    for file in sorted(folder.glob("detections/*.txt")):
        rows = [list(map(float, line.split())) for line in file.read_text().splitlines()]
        detections += [(row[1], file.stem, row[2:]) for row in rows if row[0] == number]

    def iou(a, b):
        shared = max(min(a[2], b[2]) - max(a[0], b[0]) + 1, 0) * max(min(a[3], b[3]) - max(a[1], b[1]) + 1, 0)
        return shared / (sum((each[2] - each[0] + 1) * (each[3] - each[1] + 1) for each in (a, b)) - shared)

    taken, outcomes = set(), []
    for _, image, box in sorted(detections, key=lambda detection: -detection[0]):
        corners, best = max(objects[image], key=lambda each: iou(each[0], box), default=(None, None))
        if best is None or iou(corners, box) < threshold:
            outcomes.append(False)
        elif best.findtext("difficult") != "1":
            outcomes.append(best not in taken)
            taken.add(best)
    total = sum(each.findtext("difficult") != "1" for image in objects.values() for _, each in image)
    recall, precision = np.cumsum(outcomes) / total, np.cumsum(outcomes) / np.arange(1, len(outcomes) + 1)
    if eleven_points:
        return np.mean([precision[recall >= point].max(initial=0) for point in np.arange(0, 1.1, 0.1)])
    return sum(precision[index:].max() for index, hit in enumerate(outcomes) if hit) / total


@pytest.mark.parametrize("protocol", ["voc", "voc07"])
def test_voc_equals_a_plain_implementation(real_data, protocol):
    ours = crowsight.evaluate(real_data / "voc", real_data / "voc/detections", protocol=protocol)
    for number, name in enumerate(sorted(ours.per_class)):
        expected = [plain_voc(real_data / "voc", name, number, iou, protocol == "voc07") for iou in (0.5, 0.75)]
        assert pytest.approx(expected, abs=1e-9) == [ours.per_class[name].AP50, ours.per_class[name].AP75]
