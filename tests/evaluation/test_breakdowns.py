from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowsight import CrowsightError, compare, evaluate
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.score import Tally, score
from crowsight.evaluation.thresholds import best_threshold, found_objects, recall_curve

A, B, C, FAR = (10, 10, 20, 20), (40, 10, 50, 20), (70, 10, 80, 20), (150, 150, 160, 160)


def test_size_bands_hold_their_own_objects(case):
    boxes = [(0, 0, side, side) for side in (4, 8, 16, 40, 150)]
    objects = [(frame, 0, box, 0) for frame, box in enumerate(boxes)]
    result = evaluate(*case(objects, [(*row[:3], 0.9) for row in objects[1:]]))
    summary = {name: (each["objects"], each["AR"]) for name, each in (result.by_size | result.by_relative_size).items()}
    assert summary == {
        **{"under 8 px": (1, 0), "8 to 16 px": (1, 1), "16 to 32 px": (1, 1)},
        **{"small": (3, pytest.approx(2 / 3)), "medium": (1, 1), "large": (1, 1)},
        **{"under 1%": (3, pytest.approx(2 / 3)), "under 6%": (4, 0.75), "under 10%": (4, 0.75)},
        **{"over 30%": (1, 1), "over 40%": (1, 1), "over 50%": (1, 1)},
    }
    assert [name for name, gains in result.tide_by_size.items() if gains["Miss"]] == ["under 8 px", "small"]


def test_scores_by_a_column_of_boxes_or_of_images(case):
    truth, found = case([(frame, 0, A, 0) for frame in range(20)], [(frame, 0, A, 0.9) for frame in range(8)])
    metas = [{"altitude": 10.5 * i if i < 19 else None, "sky": "clear" if i < 8 else "fog"} for i in range(20)]
    frames = [replace(frame, meta=meta) for frame, meta in zip(truth.frames, metas, strict=True)]
    truth = replace(truth, frames=frames, boxes=truth.boxes.replace(columns={"occlusion": np.arange(20) // 16}))
    columns = evaluate(truth, found, by="sky").by_column
    recalls = {column: [each["AR"] for each in bands.values()] for column, bands in columns.items()}
    assert recalls == {"sky": [1, 0], "altitude": [1, 1, 0, 0, 0, 0], "occlusion": [0.5, 0]}
    assert list(columns["altitude"])[:2] == ["under 40", "40 to 80"]
    assert sum(each["objects"] for each in columns["altitude"].values()) == 20
    with pytest.raises(CrowsightError, match="occlusion, altitude, sky"):
        evaluate(truth, found, by="wind")


def test_a_class_without_labels_leaves_ap_and_tide(case):
    result = evaluate(*case([(0, 0, A, 0)], [(0, 0, A, 0.5), (0, 1, FAR, 0.9)]))
    assert (result.AP, result.per_class["b"], result.tide["Bkg"], result.errors.counts()["Bkg"]) == (1, None, 0, 1)


def test_confusion_counts_and_accuracies(case):
    objects = [(0, 0, A, 0), (0, 0, B, 0), (0, 1, C, 0), (1, 1, A, 0)]
    detections = [(0, 0, A, 0.9), (0, 1, A, 0.95), (0, 1, B, 0.8), (0, 1, C, 0.2), (0, 0, FAR, 0.5)]
    result = evaluate(*case(objects, detections), threshold=0.5).to_dict()
    counting = result["counting"]
    assert counting["confusion"]["matrix"] == [[1, 1, 0], [0, 0, 2], [1, 1, 0]]
    assert [image["error"] for image in counting["per_image"]] == [1, -1]
    assert [counting[key] for key in ("precision", "recall", "F1", "MAE", "bias")] == [0.25, 0.25, 0.25, 1, 0]
    assert (counting["curve"]["precision"][50], counting["curve"]["recall"][20]) == (0.25, 0.5)
    assert result["detection_accuracy"] == {"located": 0.5, "classified": 0.5, "justified": 0.5}


def test_thresholds(case):
    detections = [(0, 0, A, 0.875), (0, 0, B, 0.75), *[(0, 0, FAR, 0.25)] * 4, (0, 0, C, 0.25)]
    truth, found = case([(0, 0, A, 0), (0, 0, B, 0), (0, 0, C, 0), (0, 1, FAR, 1)], detections)
    assert best_threshold(truth, found) == 0.5
    assert recall_curve(truth, found) == ((1 / 3, 0.875), (2 / 3, 0.75), (1, 0.25))
    assert found_objects(truth, found, 0.75).tolist() == [True, True, False, False]
    assert recall_curve(truth, found.select_boxes(np.zeros(7, bool))) == ()


@given(st.integers(0, 1000), st.sampled_from(["coco", "voc", "visdrone", "yolov3-study"]))
def test_a_resample_scores_like_a_dataset_of_repeated_images(random_files, seed, protocol):
    matching, random = evaluate(*random_files(seed)).matching, np.random.default_rng(seed)
    truth, found = matching.truth, matching.found
    found = replace(found, boxes=found.boxes.replace(scores=random.permutation(len(found.boxes))))
    matching, drawn = Matching(truth, found, protocol), random.integers(len(truth), size=len(truth))
    repeats = np.bincount(drawn, minlength=len(truth))
    weighed = Tally(matching, None, repeats[matching.objects.frame], repeats[matching.detections.frame]).mean()
    assert vars(weighed) == pytest.approx(vars(score(truth.select(drawn), found.select(drawn), protocol)))


def test_the_bootstrap_tells_a_real_difference_from_chance(case):
    truth, full = case([(frame, 0, A, 0) for frame in range(30)], [(frame, 0, A, 0.9) for frame in range(30)])
    results = {"full": full, "one less": full.select_boxes(np.arange(29)), "half": full.select_boxes(np.arange(15))}
    differences = compare(truth, results | {"same": full}, resamples=200).differences
    against_full = {each.name: each for each in differences if (each.against, each.metric) == ("full", "AP")}
    assert [each.is_real for each in against_full.values()] == [False, True, False]
    assert against_full["half"].low < against_full["half"].difference < against_full["half"].high < 0
    assert (against_full["same"].low, against_full["same"].high, against_full["same"].p_value) == (0, 0, 1)
    assert not compare(truth.select([29]), [full.select([29]), results["half"].select([29])]).differences[0].is_real
