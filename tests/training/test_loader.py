"""What the network is shown."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crowsight import Boxes, Dataset, Frame, Ignore
from crowsight.images.pixels import PAD_VALUE, Pixels
from crowsight.tiling.plan import make_plan
from crowsight.training.extra_tiles import false_alarm_tiles, large_object_tiles, with_tiles
from crowsight.training.loader import Loader
from crowsight.training.order import BatchOrder, deal
from crowsight.training.settings import TrainSettings

SQUARES = np.array([[10, 20, 34, 44], [120, 60, 150, 80], [200, 130, 216, 160], [60, 150, 84, 170]])


@pytest.fixture(scope="module")
def white_on_black(tmp_path_factory):
    path = tmp_path_factory.mktemp("squares") / "frame.png"
    image = np.zeros((180, 250, 3), np.uint8)
    for x1, y1, x2, y2 in SQUARES:
        image[y1:y2, x1:x2] = 255
    Image.fromarray(image).save(path)
    return Dataset.from_frames([(Frame("frame.png", path, 250, 180), Boxes(SQUARES, names=["square"]))])


def loader_of(dataset, **settings):
    chosen = TrainSettings(**{"tile_size": 96, "batch_size": 4} | settings)
    return Loader(make_plan(dataset, chosen), chosen, divisor=32)


def imaginary(frames, boxes, size=(1000, 1000)):
    return Dataset.from_frames((Frame(f"{i}.jpg", None, *size), boxes) for i in range(frames))


@given(
    seed=st.integers(0, 1000),
    augment=st.sampled_from(["upright", "overhead", "none"]),
    strategy=st.sampled_from(["crow", "frames", "tiles", "random-crop"]),
    mosaic=st.booleans(),
    scale=st.sampled_from([1.0, 0.75]),
)
def test_boxes_lie_exactly_on_their_pixels(white_on_black, **settings):
    loader = loader_of(white_on_black, frame_scale=0.6, **settings)
    for order in loader.epoch(0):
        views = loader.views(order)
        for index, image in enumerate(views.pixels):
            white = image[..., 0] > 190
            for x1, y1, x2, y2 in views.boxes.xyxy[views.owners == index]:
                assert white[int(y1 + 1.6) : max(int(y2 - 0.6), 0), int(x1 + 1.6) : max(int(x2 - 0.6), 0)].all()
                image[int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))] = 0
            assert not (image[..., 0] > 190).any(), "an object has no box"


def test_rotated_boxes_enclose_their_objects(white_on_black):
    loader = loader_of(white_on_black, strategy="frames", augment="study")
    for epoch in range(8):
        views = loader.views(loader.epoch(epoch)[0])
        for x1, y1, x2, y2 in views.boxes.xyxy:
            views.pixels[0, int(y1) : int(y2) + 1, int(x1) : int(x2) + 1] = 0
        assert views.pixels.max() < 190


def test_without_augmentation_a_view_is_the_plans_sample_and_padding_is_unlabelled(white_on_black):
    loader = loader_of(white_on_black, strategy="frames", augment="none")
    batch = loader.load(loader.epoch(0)[0])
    assert batch.images.shape == (1, 192, 256, 3)
    np.testing.assert_array_equal(batch.images[0, :180, :250], loader.plan[0].pixels)
    np.testing.assert_array_equal(batch.targets.boxes, SQUARES)
    assert (batch.images[0, 180:] == PAD_VALUE).all()
    assert batch.targets.unlabelled[0, 45:].all() and batch.targets.unlabelled[0, :, 63].all()
    assert not batch.targets.unlabelled[0, :45, :62].any()


@pytest.mark.parametrize("kind", [Ignore.CROWD, Ignore.DIFFICULT, Ignore.REGION])
def test_ignored_boxes_are_neither_object_nor_background(white_on_black, kind):
    dataset = replace(white_on_black, boxes=white_on_black.boxes.replace(ignore=[0, kind, 0, 0]))
    loader = loader_of(dataset, strategy="frames", augment="none")
    targets = loader.load(loader.epoch(0)[0]).targets
    np.testing.assert_array_equal(targets.boxes, SQUARES[[0, 2, 3]])
    assert targets.unlabelled[0, 15:20, 30:38].all()
    assert targets.unlabelled[0, :45, :62].sum() == 5 * 8


def test_objects_under_nodata_are_not_taught(white_on_black, monkeypatch):
    valid = np.ones((180, 250), bool)
    valid[:, :100] = False
    pixels = Pixels(np.zeros((180, 250, 3), np.uint8), valid)
    monkeypatch.setattr("crowsight.training.cache.read_frame", lambda *_: pixels)
    loader = loader_of(white_on_black, strategy="frames", augment="none")
    targets = loader.load(loader.epoch(0)[0]).targets
    np.testing.assert_array_equal(targets.boxes, SQUARES[1:3])
    assert targets.unlabelled[0, :, :25].all()


def test_an_epoch_has_every_sample_once_in_batches_of_even_cost():
    loader = loader_of(imaginary(40, Boxes(SQUARES * 4, names=["a"])), frame_scale=0.128, tile_size=64, batch_size=16)
    orders = loader.epoch(0)
    assert sorted(sample for order in orders for sample in order.samples) == list(range(len(loader.plan)))
    assert sum(order.pixels for order in orders) == loader.plan.sides.prod(axis=1).sum()
    assert sum(order.pixels != 16 * 64**2 for order in orders) <= 2
    assert orders != loader.epoch(1)


def test_data_ten_times_the_memory_is_decoded_once_and_stays_mixed(monkeypatch):
    decoded = Counter()

    def read(frame, _):
        decoded[frame.file_name] += 1
        return Pixels(np.zeros((256, 256, 3), np.uint8))

    monkeypatch.setattr("crowsight.training.cache.read_frame", read)
    dataset = imaginary(300, Boxes(SQUARES, names=["a"]), size=(256, 256))
    loader = loader_of(dataset, memory=30 * 256**2 * 3 / 1e9, tile_size=64, batch_size=8, frame_scale=0.25)
    orders = loader.epoch(0)
    assert sum(len(batch.images) for batch in loader.stream(orders, threads=2)) == len(loader.plan)
    assert len(decoded) == 300 and sum(decoded.values()) <= 303
    assert len(loader.cache._held) <= 30
    assert np.mean([len(set(loader.plan.frame_index[order.samples])) for order in orders]) > 5.5


@given(batches=st.integers(1, 50), ranks=st.integers(1, 8), accumulate=st.integers(1, 3))
def test_ranks_get_equal_shares_that_cover_the_epoch(batches, ranks, accumulate):
    shares = deal([BatchOrder([number], 32, 32) for number in range(batches)], ranks, accumulate)
    assert len({len(share) for share in shares}) == 1 and len(shares[0]) % accumulate == 0
    assert {order.samples[0] for share in shares for order in share} == set(range(batches))
    assert len(shares[0]) * ranks < batches + ranks * accumulate


@pytest.mark.parametrize("strategy", ["crow", "tiles", "frames"])
def test_rare_classes_are_drawn_more_often(strategy):
    frames = [Frame(f"{i}.jpg", None, 96, 96) for i in range(101)]
    dataset = Dataset(frames, Boxes([[9, 9, 30, 30]] * 101, [1] + [0] * 100, names=["common", "rare"]), range(101))
    loader = loader_of(dataset, balance_classes=True, frame_scale=0, strategy=strategy)
    drawn = [sample for order in loader.epoch(0) for sample in order.samples]
    assert drawn.count(0) in (9, 10) and 90 < len(drawn) < 112


def test_false_alarms_come_back_as_tiles_but_true_finds_do_not():
    dataset = imaginary(2, Boxes([[100, 100, 120, 120]], names=["a"]))
    plan = loader_of(dataset).plan
    found = Boxes(
        [[101, 100, 120, 121], [990, 500, 1000, 510], [300, 300, 310, 310]], None, [0.9, 0.8, 0.01], names="a"
    )
    tiles = false_alarm_tiles(plan, np.array([1]), Dataset.from_frames([(dataset.frames[1], found)]), most=5)
    assert tiles == [[1, 904, 457, 1000, 553]]
    assert len(with_tiles(plan, tiles)) == len(plan) + 1


def test_an_object_larger_than_a_tile_gets_a_tile_that_holds_it_whole():
    boxes = Boxes([[10, 10, 30, 30], [100, 100, 200, 180], [600, 700, 1000, 990]], names=["a"])
    plan = loader_of(imaginary(1, boxes), scale=0.5, tile_size=48).plan
    assert large_object_tiles(plan) == [[0, 27, 22, 123, 118], [0, 116, 116, 500, 500]]
    assert [96, 96] in (plan := with_tiles(plan, large_object_tiles(plan))).sides.tolist()
    assert [200, 145] in plan.boxes_of(len(plan) - 1).sides.tolist()
