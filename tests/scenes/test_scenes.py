import numpy as np
import pytest

from crowsight import CrowsightError, check, load_dataset
from crowsight.core.geometry import iou
from crowsight.scenes.scene import draw_scene
from crowsight.scenes.write import write_scenes


@pytest.mark.parametrize(("size", "sides"), [((640, 384), (12, 36)), ((1280, 960), (60, 300)), ((65, 47), (4, 8))])
def test_objects_have_the_sides_asked_for_and_lie_apart_in_the_frame(size, sides):
    pixels, boxes = draw_scene(np.random.default_rng(1), size, sides)
    assert pixels.shape == (*size[::-1], 3) and pixels.dtype == np.uint8
    longer = boxes.sides.max(axis=1)
    assert len(boxes) > 2 and sides[0] - 0.01 <= longer.min() and longer.max() <= sides[1] + 0.01
    assert (boxes.xyxy >= 0).all() and (boxes.xyxy[:, 2:] <= size).all()
    assert np.triu(iou(boxes.xyxy[:, None], boxes.xyxy), 1).max() < 0.5


def test_scenes_follow_their_seed_and_pass_the_check(tmp_path):
    def write(name, seed):
        return write_scenes(tmp_path / name, seed=seed, train=3, val=1, size=(384, 256), sides=(8, 20))

    first, same, other = write("a", 0), write("b", 0), write("c", 1)
    content = [(folder / "val/scene_0003.jpg").read_bytes() for folder in (first, same, other)]
    assert content[0] == content[1] != content[2]
    data = load_dataset(first)
    assert (len(data.split("train")), len(data.split("val")), set(data.boxes.labels)) == (3, 1, {0, 1, 2})
    assert check(data) == []
    with pytest.raises(CrowsightError, match="already exists"):
        write("a", 0)
