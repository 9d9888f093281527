"""From `finish_model` to prediction without torch."""

import logging
import os
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import crowsight
from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import iou
from crowsight.inference import runtime
from crowsight.inference.export import export_model
from crowsight.inference.load import load_model
from crowsight.inference.regions import Regions
from crowsight.inference.stored import read_graph
from crowsight.inference.voting import vote
from crowsight.models import registry
from crowsight.training import finish
from crowsight.training.gate_check import worst_loss

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def flight(tmp_path_factory, draw_squares):
    """Nine frames, each with 56 squares in one corner of the sea or another."""
    folder, labelled = tmp_path_factory.mktemp("flight"), []
    for index in range(9):
        corners = np.mgrid[:8, :7].reshape(2, -1).T * 28 + [108 * index, 96 * (index % 3 * 3)]
        image, boxes = draw_squares(1100, 930, corners)
        cv2.imwrite(str(folder / f"{index}.bmp"), image[..., ::-1])
        labelled.append((Frame(f"{index}.bmp", folder / f"{index}.bmp", 1100, 930), boxes))
    return Dataset.from_frames(labelled)


def finished(folder, detector, card, train, val, seconds=1.5):
    finish.finish_model(folder, detector, card, crowsight.crow(train, tile_size=128), val, CPU, 0, seconds)
    return folder / "model.safetensors"


@pytest.fixture(scope="module")
def model_file(tmp_path_factory, square_finder, card, flight):
    return finished(tmp_path_factory.mktemp("run"), square_finder(), card, flight, flight)


def test_a_finished_model_skips_and_loses_nothing(model_file, flight, draw_squares, rows_of):
    assert read_graph(model_file, "auto").int8
    export_model(model_file, model_file.with_name("a.onnx"))
    image, truth = draw_squares(2001, 1203, [(0, 0), (1988, 1188), (500, 700), (524, 700), (1000, 28)])
    for path in (model_file, model_file.with_name("a.onnx")):
        model = load_model(path)
        assert model.card.recall_curve[-1][0] == 1
        assert 0 < model.skipper.regions(image, 32).pixels < 0.2 * image[..., 0].size
        np.testing.assert_array_equal(rows_of(model.predict(image)), rows_of(truth))
        assert len(model.predict(draw_squares(1100, 1000, [])[0])) == 0
    assert load_model(model_file, skip=False).skipper is None


def test_a_few_spots_tell_a_busy_frame_from_a_quiet_one(model_file, draw_squares, monkeypatch):
    skipper = load_model(model_file).skipper
    assert skipper.regions(draw_squares(2400, 2000, [(700, 900)])[0], 32).pixels > 0
    monkeypatch.setattr(skipper, "scores", lambda *_: pytest.fail("The whole gate ran."))
    assert skipper.regions(draw_squares(2400, 2000, np.mgrid[:59, :49].reshape(2, -1).T * 40)[0], 32) is None


def test_dense_and_small_frames_take_the_single_pass(model_file, draw_squares):
    skipper = load_model(model_file).skipper
    assert skipper.regions(draw_squares(1100, 1000, np.mgrid[:27, :25].reshape(2, -1).T * 40)[0], 32) is None
    assert skipper.regions(draw_squares(640, 512, [])[0], 32) is None


def test_prediction_imports_no_torch_sends_no_telemetry_and_is_right_without_vnni(model_file, flight, tmp_path):
    code = (
        "import sys, crowsight; found = crowsight.load_model(sys.argv[1], precision='int8').predict(sys.argv[2]);"
        "print(len(found), round(float(found.scores.mean()), 3), {'torch', 'openvino_telemetry'} & set(sys.modules))"
    )
    environment = os.environ | {"HOME": str(tmp_path), "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", code, model_file, flight.frames[0].path], env=environment)
    expected = load_model(model_file, precision="float").predict(flight.frames[0].path)
    count, mean, modules = printed.decode().split()
    assert (int(count), float(mean), modules) == (56, pytest.approx(expected.scores.mean(), abs=0.005), "set()")
    assert not list(tmp_path.iterdir())


def test_a_shapes_own_compilation_changes_no_result(model_file, flight, monkeypatch):
    path = flight.frames[0].path
    expected = load_model(model_file).predict(path, 0.01)
    monkeypatch.setattr(runtime, "_BYTES_WORTH_COMPILING", 0)
    found = load_model(model_file).predict(path, 0.01)
    np.testing.assert_array_equal(found.xyxy, expected.xyxy)
    np.testing.assert_array_equal(found.scores, expected.scores)


def test_float_stays_where_int8_loses_and_little_data_leaves_skipping_off(square_finder, card, flight, tmp_path):
    detector = square_finder()
    with torch.no_grad():  # A huge weight on a channel that is always 0 rounds the useful ones away.
        detector.colour.weight[1], detector.fill.weight[0, 1] = 0, 1e4
    stored = read_graph(finished(tmp_path, detector, card, flight, flight.select([0, 1])), "auto")
    assert not stored.int8 and stored.fast_path.gate is None
    assert "to tell that it is safe" in stored.fast_path.notes[1]


def test_a_budget_below_one_frame_checks_on_tiles(square_finder, card, flight, tmp_path):
    model = load_model(finished(tmp_path, square_finder(), card, flight, flight, seconds=0.01))
    assert model.skipper is None and len(model.predict(flight.frames[0].path)) == 56
    assert model.card == card  # Tiles with objects must not set the threshold.


def test_a_detector_that_does_not_export_runs_in_pytorch_and_says_so(
    square_finder, card, flight, tmp_path, monkeypatch, caplog
):
    class WithNumpy(square_finder):
        def decode(self, outputs, min_score):
            return torch.from_numpy(super().decode(outputs, min_score).numpy())

    monkeypatch.setitem(registry._builders, card.architecture, lambda _: WithNumpy())
    monkeypatch.setattr(logging.getLogger("crowsight"), "propagate", True)
    path = finished(tmp_path, WithNumpy(), card, flight, flight.select([0]))
    with caplog.at_level(logging.INFO, "crowsight"):
        assert len(load_model(path, device="cpu").predict(flight.frames[0].path)) == 56
    assert "runs in PyTorch" in caplog.text
    with pytest.raises(CrowsightError, match="does not export"):
        export_model(path, tmp_path / "a.onnx")


def test_a_rare_class_is_not_hidden_behind_a_common_one():
    labels = np.repeat([0, 1], [2000, 20])
    boxes = Boxes(np.tile([0, 0, 20, 20], (2020, 1)), labels, names=("boat", "swimmer"))
    truth, everything = Dataset.from_frames([(Frame("a"), boxes)]), np.ones(2020, bool)
    assert worst_loss(truth, everything, np.arange(2020) != 0) == pytest.approx(1 / 2000)
    assert worst_loss(truth, everything, np.arange(2020) != 2019) == pytest.approx(1 / 20)


@given(st.integers(0, 999), st.sampled_from([16, 32, 128]), st.floats(0.005, 0.1))
def test_every_marked_cell_comes_back_from_the_canvas_once(seed, block, share):
    marked = np.random.default_rng(seed).random((21, 30)) < share
    marked[-1, -1] = True
    frame = np.zeros((21 * 32 - 5, 30 * 32 - 7, 1), np.uint8)
    frame[8::32, 8::32, 0] = marked * 255
    regions = Regions.around(marked, 32, block, np.inf)
    y, x, _ = np.nonzero(regions.canvas(frame) == 255)
    rows = regions.to_frame(np.float32([x, y, x + 1, y + 1]).T)
    assert sorted(rows[:, 1::-1].tolist()) == (np.argwhere(marked) * 32 + 8).tolist()


def test_voting_averages_only_close_confident_boxes_of_one_class():
    xyxy = [[0, 0, 10, 10], [1, 0, 11, 10], [0, 1, 10, 11], [2, 0, 12, 10], [6, 0, 16, 10]]
    candidates = Boxes(xyxy, [0, 0, 1, 0, 0], [0.8, 0.4, 0.8, 0.1, 0.7], names="ab")
    np.testing.assert_allclose(vote(candidates[0], candidates, 0.6).xyxy, [[0.2, 0, 10.2, 10]], atol=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([0.3, 0.6, 0.9]))
def test_voting_equals_trying_every_pair(seed, min_iou):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 12, (80, 2))
    xyxy = np.hstack([corners, corners + random.uniform(2, 40, (80, 2))])
    boxes = Boxes(xyxy, random.integers(2, size=80), random.uniform(0.2, 1, 80), names="ab")
    close = (iou(boxes.xyxy[:9, None], boxes.xyxy) > min_iou) & (boxes.labels[:9, None] == boxes.labels)
    weights = close * boxes.scores**2
    expected = weights @ boxes.xyxy / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(vote(boxes[:9], boxes, min_iou).xyxy, expected, atol=1e-3)


def test_voting_on_a_pile_takes_memory_by_its_boxes_not_its_pairs():
    pile = Boxes(np.random.default_rng(0).uniform(0, 5, (4000, 4)) + np.array([0, 0, 100, 100]), names="a")
    tracemalloc.start()
    placed = vote(pile[0], pile, 0.6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(placed.xyxy[0], pile.xyxy.mean(axis=0), atol=0.01)
    assert peak < 1000 * len(pile)


def test_a_tile_size_alone_is_not_ignored(model_file):
    assert load_model(model_file, tile_size=256).settings.tiled and not load_model(model_file).settings.tiled
