"""Any model, run or study file gives something that works, or one message."""

import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

from crowsight.api.train import write_run
from crowsight.core.card import Bands, ModelCard, Resize
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import decode_record, read_arrays, read_record, write_arrays
from crowsight.formats.load import load_dataset
from crowsight.inference.export import export_model
from crowsight.inference.fast_path import FLOAT_GRAPH, RECORD, FastPath
from crowsight.inference.graph_network import GraphNetwork
from crowsight.inference.load import live_model, load_model
from crowsight.inference.trace import trace_detector
from crowsight.models.darknet.load import load_darknet
from crowsight.models.detector import Blueprint
from crowsight.models.registry import build
from crowsight.models.store import load_detector, to_arrays
from crowsight.scenes.write import write_scenes
from crowsight.studies.file import read_study
from crowsight.studies.plan import group_by_run, make_rows
from crowsight.training.job import open_job
from crowsight.training.run_folder import RunFolder
from crowsight.training.state import State

CFG = """[net]
width=64
height=32
channels=3
[convolutional]
batch_normalize=1
filters=4
size=3
stride=4
pad=1
dilation=1
activation=leaky
[maxpool]
size=2
stride=2
[upsample]
stride=2
[shortcut]
from=-3
[route]
layers=-1,0
groups=2
group_id=1
[dropout]
probability=.1
[convolutional]
filters=7
activation=linear
[yolo]
mask=1
anchors=5,6, 10,12
classes=2
scale_x_y=1.1
"""
IMAGE = np.full((40, 50, 3), 90, np.uint8)


def write_json(path, record):
    path.write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    return path


def run(detector, card):
    return live_model(detector, card, torch.device("cpu")).predict(IMAGE)


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    (tmp_path / "net.names").write_text("car\nboat\n")
    (tmp_path / "net.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 64) + np.full(159, 0.1, "<f4").tobytes())
    return tmp_path / "net.weights"


def test_darknet_files(fuzz, weights):
    files = [weights, weights.with_suffix(".names"), *[weights.with_suffix(".cfg")] * 6]
    fuzz(files, lambda: run(*load_darknet(weights)), rounds=60)


@pytest.mark.parametrize("architecture", ["darknet", "crownet-s"])
def test_the_card_of_a_model_in_pytorch(fuzz, tmp_path, architecture):
    detector = build(architecture, Blueprint(2, options={"cfg": CFG}))
    card = ModelCard(architecture=architecture, options=detector.options(), names=("car", "boat"))
    record, path = write_json(tmp_path / "card.json", card), tmp_path / "model.safetensors"

    def use():
        write_arrays(path, msgspec.Raw(record.read_text(errors="ignore")), to_arrays(detector.state_dict()))
        run(*load_detector(path))

    fuzz([record], use, rounds=15)


def test_the_records_and_graph_of_a_fast_model(fuzz, weights, tmp_path):
    detector, card = load_darknet(weights)
    stored, path = trace_detector(detector, card), tmp_path / "model.safetensors"
    bands, resize = Bands((3, 2, 1), (0, 0, 0), (4095,) * 3), Resize(64, True)
    card = msgspec.structs.replace(card, options={}, bands=bands, resize=resize, category_ids=(1, 2))
    record, fast_path = write_json(tmp_path / "card.json", card), write_json(tmp_path / RECORD, stored.fast_path)

    def use():
        attachments = {RECORD: fast_path.read_bytes(), FLOAT_GRAPH: stored.graph}
        write_arrays(path, msgspec.Raw(record.read_text(errors="ignore")), {}, attachments)
        load_model(path, device="cpu").predict(IMAGE.astype(np.uint16))
        export_model(path, tmp_path / "model.onnx", overwrite=True)

    fuzz([record, fast_path], use, rounds=20)
    for file in (path, tmp_path / "model.onnx"):
        use()
        fuzz([file], lambda file=file: load_model(file, device="cpu").predict(IMAGE.astype(np.uint16)), rounds=10)


def test_a_graph_that_does_not_load_or_run_gets_a_message(weights, tmp_path):
    stored, path = trace_detector(*load_darknet(weights)), tmp_path / "model.safetensors"
    graph = stored.graph.replace(b'"\x08Constant', b'"\x08\x90onstant', 1)
    write_arrays(path, stored.card, {}, {RECORD: msgspec.json.encode(stored.fast_path), FLOAT_GRAPH: graph})
    with pytest.raises(CrowsightError, match="cannot load"):
        load_model(path, device="cpu")
    with pytest.raises(CrowsightError, match="cannot run"):
        GraphNetwork(stored)(np.zeros((1, 32, 32, 5), np.uint8), 0.5)


@pytest.mark.parametrize("change", [{"size_divisor": 0}, {"values": 0}, {"nms_iou": -1}])
def test_impossible_traits_are_refused(change):
    traits = {"size_divisor": 32, "nms_iou": None, "vote_iou": None, "multiplications": 1, "values": 1} | change
    with pytest.raises(CrowsightError, match="is damaged"):
        decode_record(msgspec.json.encode({"format_version": 1, "traits": traits}), FastPath, Path("model"))


def test_a_runs_record_and_checkpoint(fuzz, tmp_path):
    scenes, out = write_scenes(tmp_path / "scenes", train=2, val=1, size=(96, 96), sides=(14, 20)), tmp_path / "run"
    (cfg := tmp_path / "net.cfg").write_text(CFG.replace("filters=7", "filters=8").replace("classes=2", "classes=3"))
    write_run(scenes, out, model=cfg, epochs=2, device="cpu", fast_path=False)
    record, checkpoint = tmp_path / "run.json", out / "resume.safetensors"
    record.write_text((out / "run.json").read_text().replace('"finished": true', '"finished": false'))
    state, arrays = (
        msgspec.structs.replace(read_record(checkpoint, State), epoch=1, progress=0.5),
        read_arrays(checkpoint),
    )
    state = write_json(tmp_path / "state.json", state)

    dataset = load_dataset(scenes)

    def resume():
        (out / "run.json").write_bytes(record.read_bytes())
        write_arrays(checkpoint, msgspec.Raw(state.read_text(errors="ignore")), arrays)
        with open_job(dataset, RunFolder(out), {}, resume=True, started=0) as trainer:
            trainer.loader.epoch(trainer.state.epoch)

    fuzz([record, state], resume, rounds=15)


def test_study_files(fuzz, tmp_path):
    (path := tmp_path / "study.toml").write_bytes((Path(__file__).parents[2] / "studies/small/crow.toml").read_bytes())
    fuzz([path], lambda: group_by_run(make_rows(read_study(path), (), (0,), {})), rounds=30)
