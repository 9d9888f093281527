import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crowsight import Boxes, CrowsightError, Dataset, Frame, Ignore, crow, load_dataset
from crowsight.tiling.cut import cut_boxes
from crowsight.tiling.foreground import dataset_ratio, plan_ratio, union_area
from crowsight.tiling.pieces import cut_samples

settings = st.fixed_dictionaries(
    {
        "tile_size": st.integers(64, 200),
        "overlap": st.sampled_from([0, 0.25, 0.5]),
        "min_visibility": st.sampled_from([0, 0.3, 0.5, 1]),
        "frame_scale": st.sampled_from([0, 0.3, 1]),
        "max_side": st.sampled_from([None, 150]),
        "grid": st.sampled_from([None, None, "3x2"]),
    }
)


def random_dataset(seed):
    """Frames above and below a tile, with ignored, degenerate and out-of-frame boxes."""
    rng, pairs = np.random.default_rng(seed), []
    for number in range(3):
        size, count = rng.integers(20, 330, 2), rng.integers(0, 9)
        corners = rng.integers(-20, size + 10, (count, 2))
        xyxy = np.hstack([corners, corners + rng.integers(-3, 70, (count, 2))])
        ignore = rng.choice([0, 0, 0, 1, 3], count)
        pairs.append((Frame(f"{number}.png", None, *size.tolist()), Boxes(xyxy, names=["thing"], ignore=ignore)))
    return Dataset.from_frames(pairs)


def rows_of(boxes):
    return sorted(np.column_stack([boxes.xyxy, boxes.ignore]).tolist())


def one_frame(xyxy, size=(1000, 600), path=None, **fields):
    return Dataset.from_frames([(Frame("a.png", path, *size), Boxes(xyxy, names=["thing"], **fields))])


@pytest.mark.parametrize(
    ("left", "visibility", "kinds"),
    [(50, 0.5, [0]), (80, 0.5, [0]), (81, 0.5, [3]), (98, 0, [0]), (99, 0, [3]), (100, 0, []), (60, 1, [0])],
)
def test_a_fragment_is_an_object_a_region_or_nothing(left, visibility, kinds):
    boxes = Boxes([[left, 10, left + 40, 30]], names=["thing"])
    assert cut_boxes(boxes, np.array([0, 0, 100, 100]), visibility).ignore.tolist() == kinds
    assert boxes.is_object.all()


def test_a_cut_crowd_stays_a_crowd_in_the_tiles_coordinates():
    cut = cut_boxes(Boxes([[0, 0, 110, 120]], ignore=[Ignore.CROWD]), np.array([100, 100, 200, 200]), 0.5)
    assert (cut.xyxy.tolist(), cut.ignore.tolist()) == ([[0, 0, 10, 20]], [Ignore.CROWD])


@given(st.integers(0, 999), settings)
def test_crow_keeps_exactly_the_tiles_with_objects_and_every_frame(seed, given):
    data = random_dataset(seed)
    every, kept = crow(data, strategy="tiles", **given), crow(data, **given)
    wanted = [i for i in range(len(every)) if not every.is_tile[i] or every.boxes_of(i).is_object.any()]
    assert np.array_equal(kept.windows, every.windows[wanted])
    assert np.array_equal(kept.frame_index, every.frame_index[wanted])
    assert kept.grid_size == every.is_tile.sum()
    assert (~kept.is_tile).sum() == (3 if given["frame_scale"] else 0)


@given(st.integers(0, 999), settings, st.sampled_from(["crow", "frames", "tiles", "random-crop"]))
def test_boxes_lie_in_their_samples_and_give_the_plans_ratio(seed, given, strategy):
    plan = crow(random_dataset(seed), strategy=strategy, **given)
    assert (plan.windows >= 0).all() and (plan.windows[:, 2:] <= plan.frame_sides).all()
    covered, ((pieces, samples),) = 0, cut_samples(plan)
    for index in range(len(plan)):
        boxes = plan.boxes_of(index)
        assert (boxes.xyxy >= 0).all() and (boxes.xyxy[:, 2:] <= plan.sides[index]).all() and (boxes.sides > 0).all()
        assert rows_of(boxes) == rows_of(pieces[samples == index])
        covered += union_area(boxes.xyxy[boxes.is_object], np.zeros(boxes.is_object.sum(), int))
    assert plan_ratio(plan) == pytest.approx(covered / max(plan.sides.prod(axis=1).sum(), 1), rel=1e-4)


@given(st.integers(0, 999))
def test_the_foreground_ratio_equals_painted_masks(seed):
    data, painted = random_dataset(seed), 0
    for frame, boxes in data:
        mask = np.zeros((frame.height, frame.width), bool)
        for x1, y1, x2, y2 in boxes.xyxy[boxes.is_object].clip(0).astype(int):
            mask[y1:y2, x1:x2] = True
        painted += mask.sum()
    assert dataset_ratio(data) == pytest.approx(painted / data.sizes.prod(axis=1).sum())


def test_the_union_is_exact_between_pixels_and_across_batches():
    nested = np.linspace(0.25, 400, 1500)[:, None] * [1, 1, -1, -1] + [0, 0, 1000, 1000]
    assert dataset_ratio(one_frame(nested, (1000, 1000))) == pytest.approx(999.5**2 / 1e6)


def test_a_tile_with_only_ignore_regions_is_empty():
    plan = crow(one_frame([[10, 10, 50, 50]], ignore=[Ignore.REGION]))
    assert plan.is_tile.tolist() == [False]


@pytest.mark.parametrize("scaling", [{}, {"max_side": 500, "frame_scale": 0.5}])
def test_pixels_and_boxes_agree_and_nothing_is_written(tmp_path, scaling):
    pixels = np.zeros((600, 1000, 3), np.uint8)
    pixels[240:280, 400:480] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    data = one_frame([[400, 240, 480, 280]], path=tmp_path / "a.png")
    plan = pickle.loads(pickle.dumps(crow(data, tile_size=128, min_visibility=0, **scaling)))
    assert len(plan) > 2
    for pixels, boxes in plan:
        rows, columns = np.nonzero(pixels[..., 0] > 127)
        assert boxes.xyxy.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert plan[-1].pixels.shape == ((150, 250, 3) if scaling else (600, 1000, 3))
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


@pytest.mark.parametrize(("size", "words"), [((0, 0), "a.png is unknown"), ((10**7, 10**7), "the limit is")])
def test_frames_that_cannot_be_tiled_are_refused(size, words):
    with pytest.raises(CrowsightError, match=words):
        crow(one_frame([], size))


@pytest.mark.parametrize(
    ("name", "split", "counts"), [("oil", "train", (2744, 1039)), ("seadronessee", "", (93677, 14946))]
)
def test_known_counts(real_data, name, split, counts):
    data = load_dataset(real_data / name)
    plan = crow(data.split(split) if split else data, min_visibility=0)
    assert (plan.grid_size, plan.is_tile.sum()) == counts
