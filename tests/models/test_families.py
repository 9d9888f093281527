"""What every detector of the two papers must do."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

import crowsight
from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset, Frame
from crowsight.evaluation.score import score
from crowsight.inference.load import live_model
from crowsight.inference.trace import trace_detector
from crowsight.models import registry
from crowsight.models.detector import Targets
from crowsight.scenes.write import write_scenes

LOSSES = ["yolov3-tiny", "yolov4-tiny", "study", "resnet", "hourglass", "efficientdet"]
PARAMETERS = {
    "yolov3": 61_949_149,
    "yolov3-tiny": 8_852_366,
    "yolov4": 64_363_101,
    "yolov4-tiny": 6_056_606,
    "centernet-resnet18": 14_437_349,
    "centernet-resnet50": 30_681_061,
    "centernet-resnet101": 49_673_189,
    "centernet-hourglass104": 191_284_008,
    "efficientdet-d0": pytest.approx(3.88e6, rel=0.02),
    "efficientdet-d4": pytest.approx(20.7e6, rel=0.02),
}


def free_maps(detector, shape):
    """Raw maps that can be optimised on their own."""
    batch, height, width = shape
    with torch.no_grad():
        return [raw.requires_grad_() for raw in detector(255 * torch.rand(batch, 3, height, width))]


def total(detector, outputs, targets):
    return sum(detector.loss(outputs, targets).values())


def test_parameter_counts_are_the_published_ones(cli):
    counts = {row["name"]: row["parameters"] for row in json.loads(cli("models", "--json").out)}
    assert {name: counts[name] for name in PARAMETERS} == PARAMETERS
    assert "darknet" not in counts
    assert registry.count_parameters("yolov3-tiny", 1) == 8_669_876


@pytest.mark.parametrize("kind", LOSSES)
def test_the_loss_leads_to_the_boxes_that_decode_gives(kind, narrow, targets_of):
    detector, shape = narrow(kind), (2, 64, 96)
    targets = targets_of(shape, [[5, 6, 17, 15], [40, 10, 90, 60], [70, 40, 78, 58]], [2, 0, 1], [0, 0, 1])
    maps = free_maps(detector, shape)
    optimizer = torch.optim.Adam(maps, betas=(0.7, 0.9))
    for rate in np.geomspace(1, 0.02, 60):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        total(detector, maps, targets).backward()
        optimizer.step()
    rows = detector.decode([raw.detach() for raw in maps], torch.tensor(0.5))
    same = (rows[:, 5:6] == targets.labels) & (rows[:, 6:7] == targets.images)
    hits = (box_iou(rows[:, :4], targets.boxes) > 0.85) & same
    assert hits.any(0).all(), "an object is missing"
    assert hits.any(1).all(), "a box is false"


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("boxes", [[], [[8, 8, 8, 8], [0, 0, 32, 0.01], [31.9, 31.9, 32, 32]]], ids=["none", "slivers"])
def test_one_small_image_of_any_bands_has_a_finite_loss(kind, boxes, narrow, targets_of):
    detector = narrow(kind, bands=8).to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = detector(255 * torch.rand(1, 8, 32, 32))
    loss = total(detector, outputs, targets_of((1, 32, 32), boxes))
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss > 0
    assert all(parameter.grad.isfinite().all() for parameter in detector.parameters())


@pytest.mark.parametrize("kind", LOSSES)
def test_unlabelled_ground_is_not_taught_as_background(kind, narrow, targets_of):
    detector, shape = narrow(kind), (1, 128, 256)
    targets = targets_of(shape, [[10, 10, 30, 30]])
    targets.unlabelled[..., 32:] = True
    maps = free_maps(detector, shape)
    total(detector, maps, targets).backward()
    left, right = zip(*(raw.grad.chunk(2, dim=3) for raw in maps), strict=True)
    assert any(half.any() for half in left)
    assert not any(half.any() for half in right)


@pytest.mark.parametrize("kind", ["yolov3-tiny", "yolov4-tiny", "resnet", "efficientdet"])
def test_all_of_5000_objects_are_taught_and_come_back(kind, narrow, targets_of):
    starts = 12.0 * np.mgrid[:50, :100].reshape(2, -1).T[:, ::-1] + 1
    detector, shape = narrow(kind, classes=1), (1, 608, 1216)
    maps = free_maps(detector, shape)
    total(detector, maps, targets_of(shape, np.hstack([starts, starts + 8]))).backward()
    taught = [raw.detach() - 30 * raw.grad.sign() for raw in maps]
    assert len(detector.decode(taught, torch.tensor(0.5))) >= 5000


@pytest.mark.parametrize("kind", ["yolov4-tiny", "hourglass", "efficientdet"])
def test_class_rows_name_exactly_what_depends_on_the_classes(kind, narrow):
    few, many = narrow(kind, classes=2), narrow(kind, classes=3)
    resized = {name for name, value in few.state_dict().items() if value.shape != many.state_dict()[name].shape}
    assert resized == set(many.class_rows())
    for name, rows in many.class_rows().items():
        many.get_parameter(name).data[rows == 1] = 0 if "weight" in name else 9
    rows = many.eval().decode(many(torch.zeros(1, 3, 32, 32)), torch.tensor(0.0))
    assert rows[rows[:, 4].argmax(), 5] == 1


@pytest.mark.parametrize("kind", ["yolov3-tiny", "yolov4", "resnet", "hourglass", "efficientdet"])
def test_the_graph_agrees_with_pytorch_at_any_shape(kind, narrow):
    from crowsight.inference.runtime import Runner

    detector, images = narrow(kind), torch.randint(256, (2, 96, 160, 3), dtype=torch.uint8)
    floats = images.permute(0, 3, 1, 2).float()
    with torch.no_grad():
        for module in detector.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
            elif isinstance(module, torch.nn.Conv2d):
                module.weight += 0.02 * torch.randn_like(module.weight)  # some start at zero
        detector(floats)
        scores = detector.eval().decode(detector(floats), torch.tensor(0.0))[:, 4].sort().values[-30:]
        gap = scores.diff()[:15].argmax()
        threshold = scores[gap : gap + 2].mean()
        expected = detector.decode(detector(floats), threshold)
    run = Runner(trace_detector(detector, ModelCard(architecture=kind, names=("a", "b", "c"))).graph)
    assert run(images.numpy(), threshold.numpy())[0] == pytest.approx(expected.numpy(), rel=0.01, abs=0.05)
    assert run(images.numpy(), np.array(1, np.float32))[0].shape == (0, 7)


@pytest.mark.parametrize("kind", ["yolov3-tiny", "yolov4-tiny", "resnet", "efficientdet"])
def test_overfits_a_few_real_images(kind, narrow, targets_of, real_data):
    frames = crowsight.load_dataset(real_data / "hit-uav").select(range(0, 120, 10))
    plan = crowsight.crow(frames, tile_size=96, frame_scale=0, overlap=0)
    samples = [(pixels, boxes[boxes.is_object]) for pixels, boxes in (plan[i] for i in range(0, len(plan), 2))]
    samples = [(pixels, boxes) for pixels, boxes in samples if 2 <= len(boxes) <= 5][:4]
    truth = Dataset.from_frames((Frame(str(i), width=96, height=96), boxes) for i, (_, boxes) in enumerate(samples))
    images = torch.tensor(np.stack([pixels for pixels, _ in samples])).permute(0, 3, 1, 2).float()
    targets = targets_of((4, 96, 96), truth.boxes.xyxy, truth.boxes.labels, truth.frame_index)

    detector = narrow(kind, len(truth.names), object_sides=truth.boxes.sides)
    optimizer = torch.optim.Adam(detector.parameters(), betas=(0.8, 0.95), fused=True)
    for rate in np.linspace(0.004 if kind == "resnet" else 0.01, 0, 100):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        total(detector, detector(images), targets).backward()
        optimizer.step()

    model = live_model(detector, ModelCard(architecture=kind, names=truth.names), torch.device("cpu"))
    found = [model.predict(pixels, min_score=0.05) for pixels, _ in samples]
    assert score(truth, Dataset.from_frames(zip(truth.frames, found, strict=True))).AP50 > 0.9


@pytest.mark.gpu
@pytest.mark.parametrize("kind", LOSSES)
def test_the_loss_is_the_same_on_a_gpu(kind, narrow, targets_of, random_boxes):
    detector, shape = narrow(kind), (1, 128, 128)
    maps, targets = free_maps(detector, shape), targets_of(shape, random_boxes(50, 128))
    expected = total(detector, maps, targets).item()
    on_gpu = Targets(*(getattr(targets, field.name).cuda() for field in fields(Targets)))
    assert total(detector.cuda(), [raw.cuda() for raw in maps], on_gpu).item() == pytest.approx(expected, rel=1e-3)


def test_the_example_in_the_docs_trains_and_loads(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    write_scenes(tmp_path / "scenes", train=2, val=1, size=(256, 256))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_builders", dict(registry._builders))
    namespace = {}
    exec(example.replace("epochs=50", "epochs=2"), namespace)
    assert namespace["model"].card.architecture == "cells"
    frame = next(tmp_path.glob("scenes/**/*.jpg"))
    assert len(crowsight.load_model("runs/cells").predict(frame, min_score=1e-4)) > 0
