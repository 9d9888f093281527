import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from crowsight import Boxes, CrowsightError, Dataset, Frame, evaluate, load_dataset
from crowsight.core.card import ModelCard
from crowsight.formats.results.registry import write_results
from crowsight.formats.save import save_dataset
from crowsight.training.run_folder import RunFolder, RunRecord

CORNERS = [(8, 8, 20, 24), (30, 30, 60, 50)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Six frames, of which the last three are val, and perfect results for all of them."""
    folder = tmp_path_factory.mktemp("evaluate")
    frames = [Frame(f"{n}.png", folder / f"{n}.png", 64, 64, "val" if n > 2 else "train") for n in range(6)]
    for frame in frames:
        Image.new("RGB", (64, 64)).save(frame.path)
    boxes = Boxes(CORNERS, [0, 1], [0.9, 0.05], names=("aeroplane", "sofa"))
    dataset = Dataset.from_frames((frame, boxes) for frame in frames)
    save_dataset(dataset, folder / "data")
    write_results(folder / "found.json", dataset, dataset.names)
    write_results(folder / "half.csv", dataset.select_boxes(dataset.boxes.labels == 0), dataset.names)
    return folder


def model_of(detector, *names):
    import torch

    from crowsight.inference.load import live_model

    card = ModelCard(architecture="yolov3-tiny", names=names, options=detector.options(), score_threshold=0.5)
    return live_model(detector, card, torch.device("cpu"))


@pytest.fixture(scope="module")
def fixed_detector():
    """Finds the two objects whatever it sees, as its classes 2 and 0, and something of class 1."""
    import torch

    from crowsight.models.detector import Detector

    class Fixed(Detector):
        strides, size_divisor, loss = (4,), 32, None

        def forward(self, images):
            return [images]

        def decode(self, outputs, min_score):
            one = [(*CORNERS[0], 0.9, 2), (*CORNERS[1], 0.2, 0), (0, 40, 9, 50, 0.8, 1)]
            return torch.tensor([(*row, image) for image in range(len(outputs[0])) for row in one])

    return Fixed()


def test_json_is_all_that_is_printed(cli, data):
    outcome = cli("eval", data / "data", "--results", data / "found.json", "--json")
    scores = json.loads(outcome.out)
    assert [scores[key] for key in ("protocol", "max_detections", "images", "AP", "AP50")] == ["coco", 100, 3, 1, 1]
    assert scores["per_class"]["sofa"]["AP"] == 1
    assert scores["tide"] == dict.fromkeys(("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"), 0)
    assert "other splits" in outcome.err


def test_the_text_names_the_protocol_the_cut_and_the_problem(cli, data):
    outcome = cli("eval", data / "data", "--results", data / "half.csv", "--protocol", "voc07", "--split", "all")
    assert outcome.out.startswith("Protocol voc07, no cap on detections; 6 images")
    assert "1. Missed objects: 0.500" in outcome.out
    assert "cut at a high threshold" in outcome.err


def test_compare_shows_tide_side_by_side(cli, data):
    outcome = cli(
        "compare", data / "data", data / "found.json", data / "half.csv", "--split", "all", "--resamples", 100
    )
    assert [line.split()[0] for line in outcome.out.split("\n\n")[2].splitlines()] == ["TIDE", "found.json", "half.csv"]
    assert "really worse" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either --model"),
        ("--results gone.json", "does not exist"),
        ("--results 0.png", "holds no results"),
        ("--model found.json", "is not a model"),
        ("--model 0.png", "0.png"),
        ("--results found.json --protocol lvis", "Choose one of: coco"),
        ("--results found.json --split test", "no split 'test'"),
        ("--results found.json --max-detections -1", "at least 1"),
        ("--results found.json --tiled", "only results"),
        ("--results found.json --report found.json --overwrite", "ends in .html"),
        ("--results found.json --report taken.html", "already exists"),
    ],
)
def test_mistakes_get_one_message(cli, data, monkeypatch, arguments, message):
    monkeypatch.chdir(data)
    (data / "taken.html").write_text("mine")
    outcome = cli("eval", "data", *arguments.split())
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err
    assert (data / "taken.html").read_text() == "mine"


def test_a_model_is_joined_by_class_name_and_counted_at_its_own_threshold(data, fixed_detector):
    result = evaluate(data / "data", model_of(fixed_detector, "couch", "whale", "airplane"))
    assert (result.AP, result.counts.threshold, result.counts.rates().recall) == (1, 0.5, 0.5)
    assert "'whale'" in result.notes[0]
    with pytest.raises(CrowsightError, match="no class in common"):
        evaluate(data / "data", model_of(fixed_detector, "x", "y", "z"))


def test_a_missing_image_stops_a_model_before_it_runs(data, fixed_detector):
    truth = load_dataset(data / "data")
    truth = replace(truth, frames=[*truth.frames[:-1], replace(truth.frames[-1], path=None)])
    with pytest.raises(CrowsightError, match="not found"):
        evaluate(truth, model_of(fixed_detector, "sofa", "y", "z"))


def test_without_val_a_run_is_scored_on_what_it_held_out(data, fixed_detector, tmp_path):
    truth = load_dataset(data / "data")
    truth = replace(truth, frames=[replace(frame, split="") for frame in truth.frames])
    held_out = [truth.frames[1].file_name]
    RunFolder(tmp_path).start(
        RunRecord(settings={}, processes=1, data="", fingerprint="", held_out=held_out, versions={})
    )
    model = replace(model_of(fixed_detector, "sofa", "y", "z"), path=tmp_path / "model.safetensors")
    assert [len(evaluate(truth, model, split=split).matching.truth) for split in (None, "all")] == [1, 6]


def test_results_in_memory_may_have_their_own_order_of_frames_and_classes(data):
    truth = load_dataset(data / "data")
    boxes = truth.boxes.replace(labels=1 - truth.boxes.labels, names=truth.names[::-1])
    assert evaluate(truth, replace(truth, boxes=boxes).select(np.arange(6)[::-1])).AP == 1


def test_a_yolo_model_reports_the_studys_slot_accuracies(data, tmp_path):
    import torch

    from crowsight.models.detector import Blueprint
    from crowsight.models.registry import build
    from crowsight.models.store import save_detector

    detector = build("yolov3-tiny", Blueprint(2))
    with torch.no_grad():  # Every slot gives objectness one half, and ties go to class 0.
        for parameter in detector.parameters():
            parameter.zero_()
    model = replace(model_of(detector, "sofa", "airplane"), path=tmp_path / "yolo.safetensors")
    save_detector(model.path, detector, model.card)
    result = evaluate(data / "data", model, protocol="yolov3-study")
    assert result.to_dict()["slot_accuracy"] == {"object_accuracy": 1, "class_accuracy": 0.5, "no_object_accuracy": 0}
    assert result.by_relative_size["under 6%"]["class_accuracy"] == 0
