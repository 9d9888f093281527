import time
import weakref

import msgspec
import numpy as np
import pytest
import torch
from PIL import Image

from crowsight.core.card import Resize
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.inference import runtime
from crowsight.inference.load import graph_model, live_model
from crowsight.inference.settings import InferenceSettings
from crowsight.inference.trace import trace_detector

CPU = torch.device("cpu")
CORNERS = [(0, 0), (40, 20), (120, 64), (188, 88)]


@pytest.fixture(scope="module")
def traced(square_finder, card):
    return trace_detector(square_finder(), card)


@pytest.fixture(scope="module", params=["torch", "graph"])
def model(request, square_finder, card, traced):
    if request.param == "torch":
        return live_model(square_finder(), card, CPU)
    return graph_model(traced, InferenceSettings())


def test_a_path_a_pil_image_and_an_array_give_the_same_exact_boxes(model, draw_squares, rows_of, tmp_path):
    image, truth = draw_squares(203, 101, CORNERS)
    Image.fromarray(image).save(tmp_path / "a.png")
    for source in (image, Image.fromarray(image), tmp_path / "a.png", str(tmp_path / "a.png")):
        found = model.predict(source)
        assert found.names == truth.names
        np.testing.assert_array_equal(rows_of(found), rows_of(truth))


def test_boxes_are_clipped_and_none_lies_in_padding(model, draw_squares):
    found = model.predict(draw_squares(50, 30, [(40, 20)])[0], min_score=0)
    assert len(found) and (found.xyxy >= 0).all() and (found.xyxy <= [50, 30, 50, 30]).all() and (found.sides > 0).all()
    assert (np.diff(found.scores) <= 0).all()
    assert len(model.predict(np.zeros((1, 1, 3), np.uint8))) == 0


def test_5000_objects_all_come_back(model, draw_squares):
    corners = np.mgrid[:100, :50].reshape(2, -1).T * 20
    assert len(model.predict(draw_squares(2000, 1000, corners)[0])) == 5000


def test_boxes_are_exact_at_coordinate_50000(model, draw_squares):
    assert model.predict(draw_squares(50_016, 32, [(49_996, 8)])[0]).xyxy.tolist() == [[49_996, 8, 50_008, 20]]


def test_the_stored_scale_is_used_and_max_side_overrides_it(traced, draw_squares, rows_of):
    image, truth = draw_squares(200, 100, CORNERS)
    doubled = image.repeat(2, 0).repeat(2, 1)
    for rule, settings in [(Resize(200), {}), (Resize(scale=0.5), {}), (Resize(64), {"max_side": 200})]:
        stored = traced._replace(card=msgspec.structs.replace(traced.card, resize=rule))
        found = graph_model(stored, InferenceSettings(**settings)).predict(doubled)
        np.testing.assert_array_equal(rows_of(found), rows_of(truth) * [2, 2, 2, 2, 1])


def test_a_letterbox_enlarges_and_pads_to_a_square(square_finder, card):
    detector, shapes = square_finder(), []
    model = live_model(detector, card, CPU).with_resize(Resize(128, letterbox=True))
    detector.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    image = np.zeros((20, 64, 3), np.uint8)
    image[4:10, 10:16, 0] = 255
    assert model.predict(image).xyxy.tolist() == [[10, 4, 16, 10]]
    assert shapes == [(1, 3, 128, 128)]


def test_nothing_is_found_under_a_mask(model, draw_squares):
    rgba = np.dstack([draw_squares(200, 100, CORNERS)[0], np.full((100, 200), 255, np.uint8)])
    rgba[:, 100:, 3] = 0
    assert len(model.predict(rgba)) == 2
    assert (model.predict(rgba, min_score=0).xyxy[:, [0, 2]].mean(axis=1) < 100).all()


def test_a_detector_that_asks_for_nms_gets_it(square_finder, card, draw_squares, rows_of):
    image, truth = draw_squares(200, 100, CORNERS)
    found = live_model(square_finder(nms_iou=0.3), card, CPU).predict(image)
    np.testing.assert_array_equal(rows_of(found), rows_of(truth))


def test_a_stream_keeps_its_order_past_other_sizes_and_broken_files(model, draw_squares, tmp_path):
    images = [draw_squares(200 + 40 * (count > 2), 100, CORNERS[:count])[0] for count in range(5)]
    images.insert(2, tmp_path / "missing.jpg")
    results = list(model.try_many(iter(images)))
    assert "missing.jpg" in str(results.pop(2))
    assert [len(boxes) for boxes in results] == [0, 1, 2, 3, 4]
    with pytest.raises(CrowsightError, match=r"missing\.jpg"):
        list(model.predict_many(images))


@pytest.mark.parametrize(
    ("count", "fitting", "lanes"), [(1, 9, 1), (5, 9, 1), (20, 9, 6), (20, 5, 3), (20, 1, 1), (0, 9, None)]
)
def test_a_stream_runs_as_many_frames_side_by_side_as_fit(traced, draw_squares, rows_of, count, fitting, lanes):
    model, seen = graph_model(traced, InferenceSettings()), set()
    network, run = model.network, model.network._run
    network.most_lanes, network.max_pixels = 6, fitting * 200 * 100
    network._run = lambda *inputs, lanes: seen.add(lanes) or run(*inputs, lanes=lanes)
    pairs = [draw_squares(200, 100, [(8 * index, 20)]) for index in range(count)]
    for found, (_, truth) in zip(model.predict_many(image for image, _ in pairs), pairs, strict=True):
        np.testing.assert_array_equal(rows_of(found), rows_of(truth))
    assert seen == {lanes} - {None}


def test_a_long_stream_lets_go_of_its_frames_and_of_spare_compilations(traced, draw_squares):
    model, frames = graph_model(traced, InferenceSettings()), []
    model.network.most_lanes, model.network.max_pixels = 4, 4 * 200 * 100

    def stream():
        for width in [200] * 8 + [400] * 60:
            image = draw_squares(width, 100, CORNERS)[0]
            frames.append(weakref.ref(image))
            yield image

    results = model.predict_many(stream())
    assert [len(next(results)) for _ in range(40)] == [4] * 40
    assert not any(frame() is not None for frame in frames[:30])
    assert list(model.network._run._idle) == [(2, None)]


def test_a_source_that_fails_loses_no_result_before_it(traced, draw_squares):
    def stream():
        yield from [draw_squares(200, 100, CORNERS)[0]] * 20
        raise OSError("the camera is gone")

    model, counts = graph_model(traced, InferenceSettings()), []
    with pytest.raises(OSError, match="camera"):
        counts += (len(boxes) for boxes in model.predict_many(stream()))
    assert counts == [4] * 20


def test_the_runtimes_first_call_runs_alone(traced, draw_squares, monkeypatch):
    """Two first calls at once deadlock in OpenVINO's bindings, about one time in ten."""
    model, events, infer = graph_model(traced, InferenceSettings()), [], runtime._infer

    def slow_infer(*arguments):
        events.append("start")
        time.sleep(0.05)
        events.append("end")
        return infer(*arguments)

    monkeypatch.setattr(runtime, "_infer", slow_infer)
    model.network.most_lanes = 2
    assert len(list(model.predict_many([draw_squares(200, 100, CORNERS)[0]] * 2))) == 2
    assert events == ["start", "end", "start", "end"]


def test_detect_returns_the_frames_with_the_models_names(model, draw_squares, tmp_path):
    Image.fromarray(draw_squares(200, 100, CORNERS)[0]).save(tmp_path / "a.png")
    frame = Frame("a.png", tmp_path / "a.png", 200, 100)
    found = model.detect(Dataset.from_frames([(frame, draw_squares(9, 9, [])[1])] * 2, ["other"]), 0.5)
    assert (found.names, found.frames, found.offsets.tolist()) == (model.names, (frame, frame), [0, 4, 8])


@pytest.mark.parametrize("settings", [{"tiled": True, "tile_size": 128}, {"grid": "3x1", "overlap": 0.5}, {}])
def test_tiles_and_memory_windows_give_one_box_an_object(traced, draw_squares, rows_of, settings):
    image, truth = draw_squares(320, 320, np.mgrid[:11, :11].reshape(2, -1).T * 28)
    model = graph_model(traced, InferenceSettings(**settings))
    if not settings:
        model.network.max_pixels = 128**2
    found = model.predict(image)
    assert found.names == truth.names
    np.testing.assert_array_equal(rows_of(found), rows_of(truth))


def test_validation_leaves_a_training_detector_training(square_finder, card, draw_squares):
    detector = square_finder().train()
    live_model(detector, card, CPU).predict(draw_squares(64, 64, [])[0])
    assert detector.training and detector.fill.training


def test_a_bad_threshold_is_refused(model):
    with pytest.raises(CrowsightError, match="between 0 and 1"):
        model.predict(np.zeros((8, 8, 3), np.uint8), min_score=25)


@pytest.mark.gpu
def test_half_precision_batches_keep_boxes_exact(square_finder, card, draw_squares, rows_of):
    detector, batches = square_finder().cuda(), []
    model = live_model(detector, card, torch.device("cuda"))
    detector.register_forward_hook(lambda _, inputs, outputs: batches.append((len(outputs[0]), outputs[0].dtype)))
    pairs = [draw_squares(50_016, 32, [(49_996 - 4 * index, 8), (100, 4)]) for index in range(4)]
    for found, (_, truth) in zip(model.predict_many(image for image, _ in pairs), pairs, strict=True):
        np.testing.assert_array_equal(rows_of(found), rows_of(truth))
    assert batches == [(4, torch.float16)]
