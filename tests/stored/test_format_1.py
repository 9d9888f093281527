"""Files of format version 1 must open, predict and resume in every later release. Never rewrite them."""

import csv
import hashlib
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import crowsight
from crowsight.core.card import FORMAT_VERSION
from crowsight.images.read import read_image
from crowsight.inference.load import live_model
from crowsight.inference.regions import cells_at_centres
from crowsight.models.detector import Blueprint
from crowsight.models.registry import adopt, build
from crowsight.models.store import load_detector

STORED = Path(__file__).parent / "format-1"
MODEL, FRAME = STORED / "model.safetensors", STORED / "frame.jpg"
BOXES = np.array(json.loads((STORED / "boxes.json").read_text()))
"""Rows of x1, y1, x2, y2, score and label."""
NETWORKS = Path(__file__).parent / "networks.json"


@pytest.fixture(scope="module", autouse=True)
def narrow_is_registered():
    adopt(runpy.run_path(str(Path(__file__).parent / "make_fixtures.py"))["narrow"])


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "moved"))


def share_found(model, pixels, score):
    """Of the stored boxes, those that the model gives again within these tolerances."""
    boxes = model.predict(FRAME, min_score=model.card.score_threshold - score)
    assert len(BOXES) > 20 and (boxes.scores > model.card.score_threshold + score).sum() <= len(BOXES)
    rows = np.column_stack([boxes.xyxy, boxes.scores, boxes.labels])
    return (np.abs(BOXES[:, None] - rows) <= [*[pixels] * 4, score, 0]).all(axis=2).any(axis=1).mean()


def test_the_card_reads_as_it_was_written():
    card = crowsight.load_model(MODEL).card
    assert (card.format_version, card.architecture, card.names) == (1, "narrow", ("boat", "car", "tank"))
    assert (card.bands.order, card.resize.factor(4000, 3000), card.options) == ((1, 2, 3), 1, {"levels": 2})


def test_the_float_graph_gives_the_stored_boxes():
    assert share_found(crowsight.load_model(MODEL, precision="float", skip=False), 0.1, 0.005) == 1


def test_the_weights_give_the_stored_boxes():
    assert share_found(live_model(*load_detector(MODEL), torch.device("cpu")), 0.1, 0.005) == 1


def test_the_int8_graph_gives_nearly_the_stored_boxes():
    assert share_found(crowsight.load_model(MODEL, precision="int8", skip=False), 2, 0.1) > 0.9


def test_the_gate_marks_the_stored_boxes():
    cells = crowsight.load_model(MODEL).skipper.scores(read_image(FRAME).array)
    assert cells.shape == (768 // 32, 1408 // 32)
    assert cells_at_centres(cells, BOXES[:, :4], 32).mean() > 2 * cells.mean()


def test_an_interrupted_run_predicts_and_resumes(copy, cli):
    def epochs():
        with Path("run/metrics.csv").open() as file:
            return list(csv.DictReader(file))

    before = epochs()
    assert len(crowsight.load_model("run").predict("frame.jpg")) > 20
    outcome = cli("train", "scenes", "--out", "run", "--resume")
    assert outcome.status == 0 and "in epoch 3" in outcome.err, outcome.err
    assert [row["loss"] for row in epochs()[:2]] == [row["loss"] for row in before]
    assert [row["epoch"] for row in epochs()] == ["1", "2", "3", "4"]
    assert json.loads(Path("run/run.json").read_text())["finished"]
    assert crowsight.evaluate("scenes", "run").AP50 > 0.3


def from_the_future(text):
    """Nothing but the version is left, since a later format may change all else."""
    assert json.loads(text)["format_version"] == 1
    return json.dumps({"format_version": FORMAT_VERSION + 1})


@pytest.mark.parametrize(
    ("file", "part", "command"),
    [
        ("model.safetensors", "metadata", "predict model.safetensors frame.jpg --out found.json"),
        ("model.safetensors", "metadata", "train scenes --out new --init model.safetensors"),
        ("model.safetensors", "attachment/fast-path.json", "export model.safetensors --out model.onnx"),
        ("run/resume.safetensors", "metadata", "train scenes --out run --resume"),
        ("run/run.json", "text", "train scenes --out run --resume"),
    ],
)
def test_a_file_from_a_newer_release_is_refused(copy, cli, file, part, command):
    if part == "text":
        Path(file).write_text(from_the_future(Path(file).read_text()))
    else:
        with safe_open(STORED / file, "numpy") as opened:
            record, arrays = opened.metadata()["crowsight"], load_file(STORED / file)
        if part == "metadata":
            record = from_the_future(record)
        else:
            arrays[part] = np.frombuffer(from_the_future(arrays[part].tobytes()).encode(), np.uint8)
        save_file(arrays, file, {"crowsight": record})
    content = Path(file).read_bytes()
    outcome = cli(*command.split())
    assert outcome.status == 1
    assert f"{Path(file)} has format version {FORMAT_VERSION + 1}" in outcome.err and "Upgrade" in outcome.err
    assert Path(file).read_bytes() == content


def layout(name, options):
    """A digest of the weights' names and shapes."""
    with torch.device("meta"):
        weights = build(name, Blueprint(3, options=options)).state_dict()
    lines = sorted(f"{key} {list(tensor.shape)}" for key, tensor in weights.items())
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def response(name, options):
    """What each level makes of fixed weights. A changed activation or shortcut would leave the layout as it is."""
    random = np.random.RandomState(0)  # Only the legacy generator promises the same numbers for ever.
    detector = build(name, Blueprint(3, options=options)).eval()
    for _, tensor in sorted(detector.state_dict().items()):
        if tensor.ndim:
            spread = tensor[0].numel() ** -0.5
            values = random.normal(0, spread, tensor.shape) if tensor.ndim > 1 else random.uniform(0.5, 1, tensor.shape)
            tensor.copy_(torch.from_numpy(values))
    with torch.no_grad():
        return [float(level.std()) for level in detector(torch.Tensor(random.uniform(0, 255, (1, 3, 128, 128))))]


@pytest.mark.parametrize("pinned", json.loads(NETWORKS.read_text()), ids=lambda pinned: pinned["name"])
def test_stored_weights_keep_their_meaning(pinned):
    assert layout(pinned["name"], pinned["options"]) == pinned["layout"]
    if "response" in pinned:
        assert response(pinned["name"], pinned["options"]) == pytest.approx(pinned["response"], rel=1e-3)
