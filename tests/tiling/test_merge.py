import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowsight.core.boxes import Boxes
from crowsight.core.geometry import intersection, iou
from crowsight.tiling import merge
from crowsight.tiling.cut import cut_boxes
from crowsight.tiling.grid import Grid
from crowsight.tiling.merge import merge_tiles, nms
from crowsight.tiling.overlaps import Overlaps

PAIR = np.array([[0, 0, 100, 100], [60, 0, 160, 100]])


def random_boxes(seed, count, extent=200):
    random = np.random.default_rng(seed)
    corners, sides = random.integers(-20, extent, (count, 2)), np.exp(random.uniform(0, 5, (count, 2))).round()
    return Boxes(np.hstack([corners, corners + sides]), random.integers(0, 2, count), random.random(count).round(1))


def perfectly_tiled(truth, size, tile_size, overlap):
    windows = Grid.of_size(np.array([size]), tile_size, overlap).windows()[1]
    return merge_tiles([cut_boxes(truth, window, 0) for window in windows], windows, size)


def rows(boxes):
    return sorted(boxes.xyxy.tolist())


@given(st.integers(0, 999), st.integers(0, 80))
def test_the_search_finds_each_overlapping_pair_once(seed, count):
    boxes = random_boxes(seed, count)
    meet = (intersection(boxes.xyxy[:, None], boxes.xyxy) > 0) & (boxes.labels[:, None] == boxes.labels)
    found = np.stack(Overlaps(boxes.xyxy, boxes.labels).pairs(), axis=1)
    assert sorted(found.tolist()) == np.argwhere(np.triu(meet, 1)).tolist()


@pytest.mark.parametrize(("count", "pairs_at_once"), [(0, 10**6), (300, 10**6), (1500, 0)])
def test_nms_equals_the_plain_greedy_loop(monkeypatch, count, pairs_at_once):
    monkeypatch.setattr(merge, "_PAIRS_AT_ONCE", pairs_at_once)
    boxes, kept = random_boxes(1, count, extent=30), []
    for row in np.argsort(-boxes.scores, kind="stable"):
        if not ((iou(boxes.xyxy[row], boxes.xyxy[kept]) > 0.4) & (boxes.labels[kept] == boxes.labels[row])).any():
            kept.append(row)
    assert np.array_equal(nms(boxes, 0.4).xyxy, boxes.xyxy[kept])


def test_nms_copes_with_a_pile_of_identical_boxes():
    assert len(nms(Boxes(np.tile([0, 0, 9, 9], (20_000, 1))), 0.5)) == 1


@pytest.mark.parametrize("overlap", [0, 0.25])
@pytest.mark.parametrize("side", [3, 12, 30, 90])
def test_one_box_an_object_at_every_seam_position(side, overlap):
    for start in range(192 - side + 1):
        truth = Boxes([[start, start, start + side, start + side]])
        assert rows(perfectly_tiled(truth, (192, 192), 64, overlap)) == rows(truth)


@given(st.integers(0, 999))
def test_crowded_and_nested_objects_all_survive(seed):
    truth = random_boxes(seed, 40, extent=400)
    truth = truth.replace(xyxy=truth.xyxy + 20, scores=None)
    merged = rows(perfectly_tiled(truth, (600, 600), 128, 0.25))
    # Two objects that look the same throughout an overlap may swap their ends.
    assert len(merged) == 40 and sum(box in merged for box in rows(truth)) >= 38


def test_a_whole_box_beats_its_more_confident_fragment():
    found = [Boxes([[90, 10, 100, 30]], scores=[0.9]), Boxes([[30, 10, 60, 30]], scores=[0.4])]
    merged = merge_tiles(found, PAIR, (160, 100))
    assert rows(merged) == [[90, 10, 120, 30]] and merged.scores == pytest.approx([0.9])


def test_a_nested_object_survives_when_each_tile_finds_only_one_of_the_two():
    found = [Boxes([[75, 20, 83, 28]]), Boxes([[5, 10, 70, 70]])]
    assert len(merge_tiles(found, PAIR, (160, 100))) == 2


def test_classes_stay_apart():
    found = [Boxes([[70, 20, 80, 30]], [0]), Boxes([[10, 20, 20, 30]], [1])]
    assert len(merge_tiles(found, PAIR, (160, 100))) == 2


def test_boxes_are_exact_at_coordinate_50_000():
    found = [Boxes([[70.5, 20, 74.5, 24]]), Boxes([[10.5, 20, 14.5, 24]])]
    assert rows(merge_tiles(found, PAIR + 50_000, (60_000, 60_000))) == [[50_070.5, 50_020, 50_074.5, 50_024]]


def test_noise_neither_shapes_an_object_nor_keeps_its_fragment_from_it():
    whole, fragment = Boxes([[25, 10, 45, 30]], scores=[0.8]), [85, 10, 100, 30]
    with_noise = Boxes([fragment, [85, 10, 95, 30]], scores=[0.9, 0.02])
    merged = merge_tiles([with_noise, whole], PAIR, (160, 100))
    assert rows(merged[merged.scores > 0.1]) == [[85, 10, 105, 30]]
    noise = Boxes([[25, 10, 90, 30]], scores=[0.02])
    assert rows(merge_tiles([Boxes([fragment]), noise], PAIR, (160, 100))) == [fragment]


def test_100_000_boxes_are_merged_by_comparing_few_pairs(monkeypatch):
    compared = []
    monkeypatch.setattr(merge, "iou", lambda a, b: compared.append(len(a)) or iou(a, b))
    corners = 16 * np.indices((250, 400)).reshape(2, -1).T
    truth = Boxes(np.hstack([corners, corners + 10]))
    assert len(perfectly_tiled(truth, (4000, 6400), 1024, 0.25)) == len(nms(truth, 0.5)) == 100_000
    assert 0 < sum(compared) < 5 * len(truth)
