"""The vectorised targets against the plain loops that define them."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, deform_conv2d

from crowsight.core.errors import CrowsightError
from crowsight.models.centernet.detector import draw_heatmap, gaussian_radius
from crowsight.models.layers import geometry
from crowsight.models.layers.anchors import Assignment, claim_slots
from crowsight.models.layers.deformable import DeformableConv
from crowsight.models.yolo.darknet_loss import assign


@given(st.integers(0, 999), st.integers(0, 12))
def test_cells_around_finds_each_pair_once(seed, count):
    rng = np.random.default_rng(seed)
    points, reach = torch.tensor(rng.uniform(-2, 9, (count, 2))), torch.tensor(rng.uniform(0, 4, (count, 2)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(geometry, "_PAIRS_AT_ONCE", 10)
        groups = list(geometry.cells_around(points, reach, 5, 7))
    found = [(owner, *cell) for owners, cells in groups for owner, cell in zip(owners, cells.tolist(), strict=True)]
    cells = torch.cartesian_prod(torch.arange(7), torch.arange(5))
    near = ((cells + 0.5 - points[:, None]).abs() <= reach[:, None]).all(2).nonzero().tolist()
    assert sorted(found) == [(owner, *cells[cell].tolist()) for owner, cell in near]
    assert all(len(owners) < 10 + 5 * 7 for owners, _ in groups)


@given(st.integers(0, 999), st.integers(0, 20))
def test_objects_claim_slots_as_if_one_after_another(seed, count):
    rng = np.random.default_rng(seed)
    centres, fit = torch.tensor(rng.uniform(0, 16, (count, 2))), torch.tensor(rng.random((count, 3)))
    assignment = Assignment(torch.zeros(1, 2, 2, 3, 1), stride=8)
    claim_slots([assignment], torch.zeros(count).long(), centres, [fit])
    expected = {}
    for index, (x, y) in enumerate((centres // 8).long().tolist()):
        free = [anchor for anchor in fit[index].argsort(descending=True).tolist() if (0, y, x, anchor) not in expected]
        expected |= {(0, y, x, anchor): index for anchor in free[:1]}
    slots, objects = assignment.matches()
    assert dict(zip(map(tuple, torch.stack(slots, 1).tolist()), objects.tolist(), strict=True)) == expected


def test_efficientdet_matches_as_comparing_every_anchor_would(narrow, targets_of, random_boxes):
    detector, targets = narrow("efficientdet"), targets_of((1, 160, 160), random_boxes(30, 160, (3, 120)))
    assignments = detector.assign(detector(torch.zeros(1, 3, 160, 160)), targets)
    owners, overlaps = [], []
    for assignment, anchors in zip(assignments, detector.anchors, strict=True):
        slots, objects = assignment.matches()
        owners.append(torch.full(assignment.offers.shape, -1).index_put_(slots, objects).flatten())
        _, y, x, anchor = torch.ones(assignment.offers.shape).nonzero().T
        boxes = geometry.corners((torch.stack([x, y], 1) + 0.5) * assignment.stride, anchors[anchor])
        overlaps.append(box_iou(boxes, targets.boxes))
    owners, overlaps = torch.cat(owners), torch.cat(overlaps)
    best, nearest = overlaps.max(1)
    forced = owners != nearest.where(best >= 0.5, -1)
    assert (owners[forced] >= 0).all()
    assert owners[forced].bincount().max() == 1
    for index in range(30):  # its best anchor, unless a neighbour took that
        assert overlaps[owners == index, index].max() > overlaps[:, index].topk(2).values[1] - 1e-5


def test_yolo_spares_predictions_that_already_overlap_an_object(narrow, targets_of, random_boxes):
    detector = narrow("yolov4-tiny")
    targets = targets_of((1, 256, 256), random_boxes(60, 256, (20, 120)))
    maps = [scale(0.5 * torch.randn(1, 24, 256 // scale.stride, 256 // scale.stride)) for scale in detector.scales]
    for scale, values, (slots, _, taught) in zip(
        detector.scales, maps, assign(detector.scales, maps, targets), strict=True
    ):
        _, y, x, anchor = torch.ones(taught.shape).nonzero().T
        boxes = geometry.corners(*scale.boxes(values.flatten(0, 3), torch.stack([x, y], 1), scale.anchors[anchor]))
        spared = (box_iou(boxes, targets.boxes).amax(1) > 0.7).view(taught.shape).index_put_(slots, torch.tensor(False))
        assert spared.any()
        assert torch.equal(~taught, spared)


@pytest.mark.parametrize(("kind", "positives"), [("yolov3", 1), ("yolov4", 5)])
def test_yolov4_adds_the_anchors_of_similar_shape(kind, positives, narrow, targets_of):
    detector = narrow(kind)
    maps = [scale(raw) for scale, raw in zip(detector.scales, detector(torch.zeros(1, 3, 64, 64)), strict=True)]
    matches = assign(detector.scales, maps, targets_of((1, 64, 64), [[10, 10, 40, 40]]))
    assert sum(len(objects) for _, objects, _ in matches) == positives


def test_the_study_counts_three_slots_an_object_among_10647(narrow, targets_of):
    detector = narrow("yolov3", options={"anchors": "study"})
    maps = [torch.zeros_like(raw) for raw in detector(torch.zeros(1, 3, 416, 416))]
    assert len(detector.decode(maps, torch.tensor(0.0))) == 10_647
    maps[0][:, 4::8] = -9  # no objectness at stride 32
    maps[1][:, 6::8] = 1  # class 1 at stride 16
    # Its shape IoU is 0.98 with the largest anchor of stride 8, and above 0.5 with no other.
    counts = detector.slot_counts(maps, targets_of((1, 416, 416), [[100, 100, 133, 125]], [1]))
    assert {name: pair.tolist() for name, pair in counts.items()} == {
        "class_accuracy": [1, 3],
        "object_accuracy": [2, 3],
        "no_object_accuracy": [3 * 13 * 13 - 1, 10_647 - 3],
        "per_object": [[3, 2, 1]],
    }
    # This one overlaps a second anchor of stride 8 by more than 0.5, so that slot is neither positive nor negative.
    counts = detector.slot_counts(maps, targets_of((1, 416, 416), [[100, 100, 124, 127]]))
    assert counts["no_object_accuracy"][1] == 10_647 - 4


def test_anchors_are_fitted_published_or_the_studys(narrow):
    clusters = np.array([[4, 5], [9, 7], [12, 20], [40, 25], [60, 70], [200, 120]])
    sides = np.repeat(clusters, 50, axis=0) * np.random.default_rng(0).uniform(0.95, 1.05, (300, 2))

    def anchors(**options):
        return narrow("yolov3-tiny", object_sides=sides, options=options).options()["anchors"]

    coarse, fine = anchors()
    assert np.array(fine + coarse) == pytest.approx(clusters, rel=0.02)
    assert anchors(anchors=[coarse, fine]) == [coarse, fine]
    assert anchors(anchors="published")[1] == [[10, 14], [23, 27], [37, 58]]
    assert anchors(anchors="study")[0][2] == [374.4, 324.48]
    assert narrow("yolov3", object_sides=np.array([[7.0, 7.0]])).options()["anchors"][0] == [[7, 7]] * 3
    with pytest.raises(CrowsightError, match="fit, published, study"):
        anchors(anchors="best")


def test_centernet_draws_the_reference_gaussians(targets_of):
    assert gaussian_radius(torch.tensor([[3.0, 3], [10, 10], [32, 16]])).tolist() == [0, 2, 5]
    targets = targets_of((1, 64, 64), [[0, 0, 40, 40]] * 2, [1, 1])
    heat = draw_heatmap((1, 2, 16, 16), targets, torch.tensor([[1, 5], [3, 5]]), torch.full((2, 2), 10.0))
    one, two = (math.exp(-(distance**2) / (2 * (5 / 6) ** 2)) for distance in (1, 2))
    assert heat[0, 1, 5, :7].tolist() == pytest.approx([one, 1, one, 1, one, two, 0])
    assert not heat[0, 0].any()


def test_deformable_convolution_equals_torchvisions():
    torch.manual_seed(0)
    layer, maps = DeformableConv(5, 4), torch.randn(2, 5, 6, 9)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=1.0)
    x, y, gain = (layer.steering(maps) * layer.damping).unflatten(1, (9, 3)).unbind(2)
    kernel = layer.taps.weight.view(3, 3, 4, 5).permute(2, 3, 0, 1)
    offsets = torch.stack([y, x], 2).flatten(1, 2)
    expected = deform_conv2d(maps, offsets, kernel, layer.bias, padding=(1, 1), mask=gain.sigmoid())
    torch.testing.assert_close(layer(maps), expected, atol=1e-4, rtol=1e-4)
