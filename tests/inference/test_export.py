import re
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from crowsight.core.card import Bands, Resize
from crowsight.core.errors import CrowsightError
from crowsight.inference.export import export_model
from crowsight.inference.fast_path import FLOAT_GRAPH, RECORD
from crowsight.inference.load import live_model, load_model
from crowsight.inference.trace import ExportError, trace_detector
from crowsight.models.store import save_detector

CORNERS = [(0, 0), (40, 20), (120, 64), (188, 88)]


@pytest.fixture
def onnxruntime(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    return pytest.importorskip("onnxruntime")


@pytest.fixture
def saved(tmp_path):
    def save(detector, card):
        stored = trace_detector(detector, card)
        attachments = {RECORD: msgspec.json.encode(stored.fast_path), FLOAT_GRAPH: stored.graph}
        save_detector(tmp_path / "model.safetensors", detector, card, attachments)
        return tmp_path

    return save


@pytest.mark.parametrize(
    ("overlaps", "rule"),
    [
        ((), Resize()),
        ((0.3, 0.4), Resize()),
        ((), Resize(150)),
        ((0.3,), Resize(256, letterbox=True)),
        ((), Resize(scale=0.8)),
        ((), Resize(stretch=(224, 96))),
    ],
)
def test_an_export_agrees_with_pytorch_at_several_sizes(
    square_finder, card, saved, draw_squares, rows_of, onnxruntime, overlaps, rule
):
    detector, card = square_finder(*overlaps), msgspec.structs.replace(card, resize=rule)
    run = saved(detector, card)
    export_model(run, run / "a.onnx", min_score=0.2)
    onnx.checker.check_model(run / "a.onnx")
    session, reopened = onnxruntime.InferenceSession(run / "a.onnx"), load_model(run / "a.onnx")
    for size, corners in [((203, 101), CORNERS), ((131, 217), CORNERS[:3]), ((70, 33), [])]:
        image = draw_squares(*size, corners)[0]
        expected = live_model(detector, card, torch.device("cpu")).predict(image, 0.2)
        assert len(expected) >= len(corners) / 2
        boxes, scores, labels = session.run(None, {"image": image})
        np.testing.assert_allclose(scores, expected.scores, atol=0.01)
        for found in (expected.replace(xyxy=boxes, labels=labels), reopened.predict(image)):
            np.testing.assert_allclose(rows_of(found), rows_of(expected), atol=0.01)


def test_an_export_picks_and_stretches_bands(square_finder, card, saved, draw_squares, onnxruntime):
    bands = Bands((4, 3, 1), (1000,) * 3, (1000 + 255 * 8,) * 3, count=5)
    run = saved(square_finder(), msgspec.structs.replace(card, bands=bands))
    export_model(run, run / "a.onnx")
    values = np.zeros((50, 70, 5), np.float32)
    values[..., [3, 2, 0]] = draw_squares(70, 50, [(40, 20)])[0] * 8.0 + 1000
    boxes, scores, _ = onnxruntime.InferenceSession(run / "a.onnx").run(None, {"image": values})
    assert boxes.tolist() == [[40, 20, 52, 32]]
    np.testing.assert_allclose(scores, load_model(run).predict(values).scores, atol=1e-4)


def test_the_example_in_the_docs_gives_our_detections(
    square_finder, card, saved, draw_squares, cli, capsys, monkeypatch, onnxruntime
):
    run = saved(square_finder(), card)
    monkeypatch.chdir(run)
    assert cli("export", run, "--out", "model.onnx").status == 0
    Image.fromarray(draw_squares(203, 101, CORNERS)[0]).save("frame.jpg", quality=98)
    page = (Path(__file__).parents[2] / "docs/speed.md").read_text(encoding="utf-8")
    (example,) = (code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "onnxruntime" in code)
    assert len([line for line in example.splitlines() if line]) <= 10
    exec(example, seen := {})
    expected = load_model(run).predict("frame.jpg")
    assert sorted(seen["boxes"].tolist()) == sorted(expected.xyxy.tolist()) and len(expected) == 4
    assert capsys.readouterr().out.count("green") == 2


def test_a_shape_frozen_by_tracing_is_caught(square_finder, card):
    class Frozen(square_finder):
        def decode(self, outputs, min_score):
            return super().decode(outputs, min_score) * torch.tensor([int(outputs[0].shape[3])] * 4 + [1] * 3)

    with pytest.raises(ExportError, match="different boxes"):
        trace_detector(Frozen(), card)


def test_mistakes_get_a_message(square_finder, card, saved, cli):
    run = saved(square_finder(), card)
    out = run / "a.onnx"
    assert "no int8 form" in cli("export", run, "--out", out, "--precision", "int8").err
    assert "must end in .onnx" in cli("export", run, "--out", run / "a.bin").err
    assert cli("export", run, "--out", out).status == 0
    assert "already exists" in cli("export", run, "--out", out).err
    with pytest.raises(CrowsightError, match="not exported in int8"):
        load_model(out, precision="int8")
    foreign = onnx.load(out)
    del foreign.metadata_props[:]
    for content in (b"", b"not a model", out.read_bytes()[:500], foreign.SerializeToString()):
        (run / "b.onnx").write_bytes(content)
        with pytest.raises(CrowsightError, match=r"b\.onnx"):
            load_model(run / "b.onnx")
