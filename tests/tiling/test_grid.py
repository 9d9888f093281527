import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowsight import CrowsightError
from crowsight.core.geometry import intersection
from crowsight.tiling.grid import Grid, parse_grid

sides = st.tuples(st.integers(1, 3000), st.integers(1, 3000))
overlaps = st.sampled_from([0, 0.1, 0.25, 1 / 3, 0.5, 0.8])


def assert_covers(windows, size, overlap_px):
    for axis in (0, 1):
        starts, ends = np.unique(windows[:, axis]), np.unique(windows[:, axis + 2])
        assert (starts[0], ends[-1]) == (0, size[axis])
        assert (ends[:-1] - starts[1:] >= overlap_px[axis]).all()


@pytest.mark.parametrize(
    ("length", "origins"),
    [
        (400, [0]),
        (512, [0]),
        (576, [0, 64]),
        (1024, [0, 256, 512]),
        (1080, [0, 284, 568]),
        (1279, [0, 384, 767]),
        (2000, [0, 372, 744, 1116, 1488]),
    ],
)
def test_origins_are_the_papers(length, origins):
    _, windows = Grid.of_size(np.array([[length, 512]]), 512, 0.25).windows()
    assert windows[:, 0].tolist() == origins


@given(sides, st.integers(100, 1500), overlaps)
def test_the_fewest_tiles_cover_every_pixel_without_padding(size, tile, overlap):
    grid = Grid.of_size(np.array([size]), tile, overlap)
    _, windows = grid.windows()
    assert len(np.unique(windows, axis=0)) == len(grid)
    assert (windows[:, 2:] - windows[:, :2] == np.minimum(size, tile)).all()
    assert_covers(windows, size, [int(tile * overlap)] * 2)
    for length, count in zip(size, grid.counts[0], strict=True):
        assert count == 1 or tile + (count - 2) * tile * (1 - overlap) < length


@given(sides, st.tuples(st.integers(1, 7), st.integers(1, 7)), overlaps)
def test_a_fixed_count_covers_every_pixel(size, count, overlap):
    grid = Grid.of_count(np.array([size]), count, overlap)
    assert len(grid) == np.minimum(count, size).prod()
    assert_covers(grid.windows()[1], size, [0, 0])


@given(st.lists(sides, min_size=1, max_size=3), st.integers(200, 900), overlaps, st.integers(0, 99))
def test_touching_misses_no_overlap(sizes, tile, overlap, seed):
    rng, sizes = np.random.default_rng(seed), np.array(sizes)
    grid = Grid.of_size(sizes, tile, overlap)
    tile_frames, windows = grid.windows()
    frames = rng.integers(len(sizes), size=30)
    xyxy = np.sort(rng.uniform(-0.1, 1.1, (30, 2, 2)) * sizes[frames, None], axis=1).reshape(-1, 4)
    expected = (intersection(xyxy[:, None], windows) > 0) & (frames[:, None] == tile_frames)
    boxes, tiles = grid.touching(xyxy, frames)
    assert (tile_frames[tiles] == frames[boxes]).all()
    assert expected[boxes, tiles].sum() == expected.sum()


@pytest.mark.parametrize("text", ["5", "0x3", "5x", "axb", "5x3x2"])
def test_a_bad_grid_is_refused(text):
    with pytest.raises(CrowsightError, match="5x3"):
        parse_grid(text)
