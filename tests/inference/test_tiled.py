import cv2
import numpy as np
import pytest

import crowsight
from crowsight.core.errors import CrowsightError

OBJECTS = [[5, 5, 15, 15], [90, 120, 110, 135], [180, 40, 380, 260], [390, 290, 400, 300]]


def scene():
    image = np.zeros((300, 400, 3), np.uint8)
    for x1, y1, x2, y2 in OBJECTS:
        image[y1:y2, x1:x2] = 255
    return image


def blobs(images):
    assert len({image.shape for image in images}) == 1
    stats = [cv2.connectedComponentsWithStats(image[..., 0] // 128)[2][1:] for image in images]
    return [[[x, y, x + w, y + h, min(area / 200, 1), 0] for x, y, w, h, area in each] for each in stats]


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({"tile_size": 100, "full_frame": False}, 0), ({"tile_size": 100}, 4), ({"grid": "5x3"}, 4), ({}, 0)],
)
def test_any_callable_gives_one_box_an_object(settings, tolerance):
    found = crowsight.detect_tiled(scene(), blobs, **settings)
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), OBJECTS, atol=tolerance)


def test_a_grid_runs_its_tiles_in_batches_and_then_the_frame():
    sizes = []
    crowsight.detect_tiled(scene(), lambda images: sizes.append(len(images)) or blobs(images), grid="5x3")
    assert sizes == [8, 7, 1]


def test_a_threshold_only_filters():
    everything = crowsight.detect_tiled(scene(), blobs, tile_size=100)
    confident = crowsight.detect_tiled(scene(), blobs, tile_size=100, min_score=0.7)
    assert len(confident) == 2 and np.array_equal(confident.xyxy, everything.xyxy[everything.scores >= 0.7])


def test_nothing_found_is_an_empty_result():
    assert len(crowsight.detect_tiled(scene() * 0, blobs, tile_size=100)) == 0


@pytest.mark.parametrize("detect", [lambda images: [], lambda images: [np.zeros((2, 5))] * len(images)])
def test_a_detector_that_breaks_the_contract_is_told_so(detect):
    with pytest.raises(CrowsightError, match="must return"):
        crowsight.detect_tiled(scene(), detect)
