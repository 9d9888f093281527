"""One small case for each rule, with the arithmetic beside it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowsight import Boxes, CrowsightError, Dataset, Frame, Ignore, evaluate
from crowsight.evaluation.protocols import PROTOCOLS
from crowsight.evaluation.region_mask import under_regions
from crowsight.evaluation.rows import Rows
from crowsight.evaluation.score import score

NONE, CROWD, DIFFICULT, REGION = Ignore
A, B, C, FAR = (10, 10, 20, 20), (40, 10, 50, 20), (70, 10, 80, 20), (150, 150, 160, 160)


def ap50(pair, protocol, **options):
    return pytest.approx(score(*pair, protocol, **options).AP50)


def row_of(count):
    return [(20 * index, 0, 20 * index + 10, 10) for index in range(count)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("cap", [None, 0, 2, 37, 5000])
def test_perfect_results_score_1_and_none_score_0(case, protocol, cap):
    objects = [(0, 0, A, NONE), (0, 1, (30.3, 40.7, 33.1, 45.9), NONE), (2, 0, B, NONE)]
    truth, found = case(objects, [(*row[:3], 0.9) for row in objects])
    perfect = evaluate(truth, found, protocol=protocol, max_detections=cap).to_dict()
    assert (perfect["protocol"], perfect["AP"], perfect["AR"]) == (protocol, 1, 1)
    assert not any(perfect["tide"].values())
    nothing = evaluate(truth, found.select_boxes(np.zeros(3, bool)), protocol=protocol, max_detections=cap).to_dict()
    assert (nothing["AP"], nothing["AR"], nothing["tide"]["Miss"], nothing["tide"]["Bkg"]) == (0, 0, 1, 0)


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("coco", (51 + 50 * 2 / 3) / 101),
        ("voc", (1 + 2 / 3) / 2),
        ("visdrone", (1 + 2 / 3) / 2),
        ("voc07", (6 + 5 * 2 / 3) / 11),
        ("dota", (6 + 5 * 2 / 3) / 11),
        ("yolov3-study", (1 + (1 / 2 + 2 / 3) / 2) / 2),
    ],
)
def test_how_a_hit_a_false_alarm_and_a_hit_are_averaged(case, protocol, expected):
    pair = case([(0, 0, A, NONE), (0, 0, B, NONE)], [(0, 0, A, 0.9), (0, 0, FAR, 0.8), (0, 0, B, 0.7)])
    assert ap50(pair, protocol) == expected


@pytest.mark.parametrize(
    ("format", "protocol"),
    [("yolo", "coco"), ("voc", "voc"), ("visdrone", "visdrone"), ("dota", "dota"), ("yolo-csv", "yolov3-study")],
)
def test_the_protocol_follows_the_format(case, format, protocol):
    assert evaluate(*case([(0, 0, A, NONE)], [], format=format)).protocol == protocol


@pytest.mark.parametrize(
    ("protocol", "recall"), [(name, 1 if name in ("coco", "visdrone") else 0.5) for name in PROTOCOLS]
)
def test_a_detection_whose_best_object_is_taken(case, protocol, recall):
    pair = case([(0, 0, A, NONE), (0, 0, (12, 10, 22, 20), NONE)], [(0, 0, A, 0.9), (0, 0, A, 0.8)])
    assert score(*pair, protocol).recall50 == recall


@pytest.mark.parametrize(("protocol", "expected"), [("coco", 1), ("voc", 1), ("visdrone", 1), ("yolov3-study", 0)])
def test_an_iou_of_exactly_one_half(case, protocol, expected):
    assert ap50(case([(0, 0, A, NONE)], [(0, 0, (10, 10, 20, 15), 0.9)]), protocol) == expected


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_difficult_objects_and_regions_are_neither_object_nor_background(case, protocol):
    objects = [(0, 0, A, NONE), (0, 0, B, DIFFICULT), (0, 0, C, DIFFICULT), (0, -1, (100, 100, 200, 200), REGION)]
    pair = case(objects, [(0, 0, B, 0.9), (0, 0, B, 0.8), (0, 0, FAR, 0.7), (0, 0, A, 0.6)])
    result = evaluate(*pair, protocol=protocol)
    assert (result.AP, result.counts.rates().precision, max(result.tide.values())) == (1, 1, 0)


def test_coco_lifts_its_cap_for_a_crowded_image_and_tide_follows(case):
    def crowded(count):
        return case([(0, 0, box, NONE) for box in row_of(count)], [(0, 0, box, 0.5) for box in row_of(count)])

    assert evaluate(*crowded(100)).max_detections == 100
    lifted, capped = evaluate(*crowded(5000)), evaluate(*crowded(200), max_detections=100)
    assert (lifted.max_detections, lifted.AP, lifted.tide["Miss"]) == (None, 1, 0)
    assert [capped.AP, capped.tide["Miss"]] == pytest.approx([51 / 101, 50 / 101])


def test_results_for_other_frames_are_refused(case):
    truth, found = case([(0, 0, A, NONE), (1, 0, A, NONE)], [])
    with pytest.raises(CrowsightError, match="same frames"):
        score(truth, found.select([0]))


class TestVisDrone:
    @pytest.mark.parametrize(
        ("regions", "box", "deleted"),
        [
            # x 100 and width 20 paint columns 100 to 120; a box at x 115 of width 10 is columns 116 to 125.
            ([(100, 100, 120, 120)], (115, 100, 125, 110), True),
            ([(100, 100, 120, 120)], (116, 100, 126, 110), False),
            ([(100, 100, 120, 120)], (94, 100, 104, 110), True),  # columns 95 to 104, of which 100 to 104
            ([(100, 100, 120, 120)], (93, 100, 103, 110), False),
            ([(100, 100, 120, 120)], (115.4, 100, 125.4, 110), True),  # rounded to 115
            ([(100, 100, 120, 120)], (115.5, 100, 125.5, 110), False),  # rounded to 116
            ([(100, 100, 103, 120), (107, 100, 120, 120)], (100, 100, 110, 110), True),  # 3 + 4 columns
            ([(100, 100, 103, 120), (100, 100, 103, 120)], (100, 100, 110, 110), False),  # the same 3 twice
            ([(0, 0, 4, 20)], (1, 1, 9, 9), True),  # x is raised to 1, and so columns 1 to 5 are painted
            ([(100, 100, 120, 120)], (105, 105, 110, 105), True),  # no height is raised to 1
            ([(190, 100, 230, 120)], (196, 100, 206, 110), False),  # the mask ends at column 200
        ],
    )
    def test_the_mask_deletes_objects_and_detections(self, case, regions, box, deleted):
        labels = [(0, 1, FAR, NONE), *((0, -1, region, REGION) for region in regions)]
        assert score(*case([*labels, (0, 1, box, NONE)], []), "visdrone").objects == (1 if deleted else 2)
        assert ap50(case(labels, [(0, 1, box, 0.9), (0, 1, FAR, 0.8)]), "visdrone") == (1 if deleted else 0.5)

    @given(st.integers(0, 1000))
    def test_the_mask_equals_one_that_is_painted(self, seed):
        xywh = np.random.default_rng(seed).integers(0, 24, (40, 4))
        labels = np.repeat([-1, 0], [4, 36])
        boxes = Boxes(np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], labels, names="a", ignore=-3 * labels)
        dataset = Dataset([Frame("a.jpg", None, 30, 20)], boxes, np.zeros(40))
        mask = np.zeros((21, 31))
        for x, y, w, h in xywh[:4].clip(1):
            mask[y : y + h + 1, x : x + w + 1] = 1
        shares = [mask[y + 1 : y + h + 1, x + 1 : x + w + 1].sum() / (w * h) for x, y, w, h in xywh.clip(1)]
        assert under_regions(Rows.of(dataset), Rows.of(dataset), dataset.sizes).tolist() == [s >= 0.5 for s in shares]

    def test_the_cap_takes_the_first_500_in_file_order_across_classes(self, case):
        hit, filler = (0, 0, A, 0.9), (0, 1, FAR, 0.1)
        assert ap50(case([(0, 0, A, NONE)], [*[filler] * 499, hit]), "visdrone") == 1
        truth, found = case([(0, 0, A, NONE)], [*[filler] * 500, hit])
        assert ap50((truth, found), "visdrone") == 0
        assert ap50((truth, replace(found, format="")), "visdrone") == 1  # A model's results have no file order.

    def test_deleted_detections_do_not_use_up_the_cap(self, case):
        pair = case([(0, 0, A, NONE), (0, -1, (100, 100, 200, 200), REGION)], [*[(0, 0, FAR, 1)] * 500, (0, 0, A, 0.9)])
        assert ap50(pair, "visdrone") == 1

    def test_recall_at_each_cap(self, case):
        pair = case([(0, i % 2, box, NONE) for i, box in enumerate(row_of(20))], [])
        recalls = evaluate(pair[0], pair[0], protocol="visdrone").recall_by_cap
        assert recalls == pytest.approx({"AR1": 1 / 20, "AR10": 1 / 2, "AR100": 1, "AR500": 1})

    def test_a_box_with_score_0_shields_like_a_crowd_but_stays_in_the_denominator(self, case):
        pair = case([(0, 0, A, NONE), (0, 0, (100, 100, 200, 200), CROWD)], [*[(0, 0, FAR, 0.9)] * 2, (0, 0, A, 0.5)])
        assert (ap50(pair, "visdrone"), ap50(pair, "coco")) == (0.5, 1)

    def test_classes_weigh_by_the_images_that_hold_them(self, case):
        found = [(0, 0, A, NONE), (1, 0, A, NONE), (2, 0, A, NONE)]
        pair = case([*found, (0, 1, B, NONE), (0, 1, C, NONE)], [(*row[:3], 0.9) for row in found])
        assert (ap50(pair, "visdrone"), ap50(pair, "voc")) == (3 / 4, 1 / 2)

    def test_others_shield_nothing_and_are_no_class(self, tmp_path):
        (tmp_path / "data/annotations").mkdir(parents=True)
        (tmp_path / "data/annotations/a.txt").write_text("10,10,20,20,1,4,0,0\n50,50,20,20,0,11,0,0\n")
        (tmp_path / "a.txt").write_text("9,90,9,9,1,11,-1,-1\n50,50,20,20,0.9,4,-1,-1\n10,10,20,20,0.8,4,-1,-1\n")
        assert evaluate(tmp_path / "data", tmp_path / "a.txt").AP == 0.5


class TestDota:
    @pytest.mark.parametrize(
        ("box", "expected"),
        [((10, 10, 19, 14.1), 1), ((10, 10, 19, 14), 0)],  # 5.1 and 5 of 10 rows; without the extra pixel, 4.1 of 9
    )
    def test_sizes_gain_a_pixel_and_iou_must_exceed_one_half(self, case, box, expected):
        assert ap50(case([(0, 0, (10, 10, 19, 19), NONE)], [(0, 0, box, 0.9)]), "dota") == expected

    @pytest.mark.parametrize(("hits", "points"), [(2, 3), (3, 3), (5, 6), (6, 6), (7, 7)])
    def test_recalls_of_three_six_and_seven_tenths_just_miss_their_points(self, case, hits, points):
        pair = case([(0, 0, box, NONE) for box in row_of(10)], [(0, 0, box, 0.9) for box in row_of(hits)])
        assert ap50(pair, "dota") == points / 11

    def test_there_is_no_cap_and_the_class_mean_is_plain(self, case):
        objects = [(0, 0, A, NONE), (1, 0, A, NONE), (0, 1, B, NONE)]
        pair = case(objects, [*[(0, 1, FAR, 0.9)] * 999, (0, 1, B, 0.5)])
        assert ap50(pair, "dota") == (0 + 1 / 1000) / 2

    @pytest.mark.parametrize(("labels", "expected"), [("labelTxt", 1), ("labelTxt-v1.5", 4 / 11)])
    def test_polygons_are_enclosed_and_truncated_and_v15_has_nothing_difficult(self, tmp_path, labels, expected):
        (tmp_path / "data" / labels).mkdir(parents=True)
        rows = [
            "15 10.9 20.9 15 15 20.9 10.9 15 ship 0",
            "50 50 60 50 60 60 50 60 ship 1",
            "80 8 90 8 90 20 80 20 ship 2",
        ]
        (tmp_path / "data" / labels / "P1.txt").write_text("\n".join(["gsd:null", *rows]))
        (tmp_path / "Task2_ship.txt").write_text("P1 0.9 10 10 20 20\n")
        assert pytest.approx(expected) == evaluate(tmp_path / "data", tmp_path / "Task2_ship.txt").AP
