import copy

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms, box_iou

from crowsight.inference.runtime import Runner
from crowsight.inference.trace import trace
from crowsight.models.crownet.assign import assign
from crowsight.models.crownet.levels import levels_needed
from crowsight.models.detector import MASK_STRIDE, Blueprint, Targets
from crowsight.models.registry import build
from crowsight.training.muon import Muon, orthogonalise


def crownet(name="crownet-s", classes=2, **blueprint):
    torch.manual_seed(0)
    return build(name, Blueprint(classes, **blueprint)).to(memory_format=torch.channels_last)


def noise(batch, height, width, bands=3):
    return torch.rand(batch, bands, height, width, generator=torch.Generator().manual_seed(0)) * 255


def targets_for(images, boxes=(), labels=None, image=0):
    boxes = torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    zeros = torch.zeros(len(boxes), dtype=torch.int64)
    batch, _, height, width = images.shape
    unlabelled = torch.zeros(batch, height // MASK_STRIDE, width // MASK_STRIDE, dtype=torch.bool)
    return Targets(boxes, zeros if labels is None else torch.tensor(labels), zeros + image, unlabelled)


class Decoded(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images, min_score):
        return self.model.decode(self.model(images.permute(0, 3, 1, 2)), min_score)


def step(model, optimizer, images, targets):
    optimizer.zero_grad()
    sum(model.loss(model(images), targets).values()).backward()
    optimizer.step()


@pytest.mark.parametrize("name", ["crownet-s", "crownet-m", "crownet-l"])
def test_no_objects_gives_a_finite_loss_that_reaches_every_weight(name):
    model, images = crownet(name), noise(2, 64, 64)
    sum(model.loss(model(images), targets_for(images)).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize(("height", "width", "bands"), [(32, 32, 3), (32, 224, 1), (160, 96, 4), (96, 288, 8)])
def test_any_size_and_bands_train_and_decode(height, width, bands):
    model, images = crownet(bands=bands), noise(1, height, width, bands)
    outputs = model(images)
    boxes = [[0, 0, 2, 2], [0, 0, width, height], [width - 3, height - 3, width, height], [9, 9, 9, 9]]
    assert sum(model.loss(outputs, targets_for(images, boxes)).values()).isfinite()
    assert model.decode(outputs, torch.tensor(0.0)).shape[1] == 7
    assert model.decode(outputs, torch.tensor(1.0)).shape == (0, 7)


def test_5000_objects_are_all_taught_in_bounded_memory():
    model, images = crownet(), noise(1, 416, 800)
    corners = torch.cartesian_prod(torch.arange(100), torch.arange(50)) * 8.0
    targets, outputs = targets_for(images, torch.cat([corners, corners + 5], dim=1)), model(images)
    assert len(assign(outputs, model.levels, targets).objects.unique()) == 5000
    with torch.profiler.profile(profile_memory=True) as profile:
        model.loss(outputs, targets)
    assert max(event.cpu_memory_usage for event in profile.events()) < 20e6  # Objects times cells would be 440e6.


@pytest.mark.parametrize("side", [4, 7, 30, 64, 150, 300, 500, 1000])
def test_the_cells_taught_for_an_object_decode_to_it(side):
    model, images = crownet(), torch.empty(2, 3, 1056, 1120)
    box = torch.tensor([37.0, 22, 37 + side, 22 + side * 0.75])
    shapes = [each.shape for each in model.to("meta")(images.to("meta"))]
    counts = [shape[1:4].numel() for shape in shapes]
    positives = assign([torch.empty(shape) for shape in shapes], model.levels, targets_for(images, box, image=1))
    cells = torch.full((2 * sum(counts), 6), -9.0)
    distances = torch.cat([positives.centres - box[:2], box[2:] - positives.centres], dim=1)
    cells[positives.cells, :4], cells[positives.cells, 5] = distances / positives.units - 1, 9
    maps = [each.reshape(shape) for each, shape in zip(cells.view(2, -1, 6).split(counts, 1), shapes, strict=True)]
    rows = model.decode(maps, torch.tensor(0.5))
    assert len(rows) >= 2
    torch.testing.assert_close(rows, torch.tensor([*box, 1, 1, 1]).expand_as(rows), atol=0.01, rtol=0)


def test_plain_background_stays_below_a_low_threshold():
    model = crownet()
    maps = [torch.full_like(each, 0.05).logit() for each in model(noise(1, 64, 64))]
    assert not len(model.decode(maps, torch.tensor(0.001)))


def test_a_contested_cell_goes_to_one_object_and_both_keep_some():
    model, images = crownet(), noise(1, 64, 64)
    positives = assign(model(images), model.levels, targets_for(images, [[8, 8, 20, 20], [12, 8, 24, 20]]))
    assert len(positives.cells.unique()) == len(positives.cells)
    assert positives.objects.unique().tolist() == [0, 1]


def test_ignore_regions_and_padding_are_neither_object_nor_background():
    model, images = crownet(), noise(1, 64, 256)
    outputs, targets = model(images), targets_for(images, [[10, 10, 30, 30]])
    targets.unlabelled[:, :, 128 // MASK_STRIDE :] = True
    for gradient in torch.autograd.grad(sum(model.loss(outputs, targets).values()), outputs):
        labelled, unlabelled = gradient[..., 4:].chunk(2, dim=2)
        assert labelled.all()
        assert not unlabelled.any()


def test_an_object_inside_an_ignore_region_is_still_taught():
    model, images = crownet(), noise(1, 64, 64)
    targets = targets_for(images, [[10, 10, 30, 30]])
    targets.unlabelled[:] = True
    assert all(term > 0 for term in model.loss(model(images), targets).values())


def test_boxes_stay_float32_under_autocast_and_are_right_at_50000():
    model, images = crownet(), noise(2, 64, 64)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = model(images)
        far = [torch.zeros(1, 1, 6251, *each.shape[3:], dtype=each.dtype) - 1 for each in outputs]
        far[0][0, 0, 6250, 1] = torch.tensor([-0.75, -0.75, -0.75, -0.75, 9, -9])
        rows = model.decode(far, torch.tensor(0.5))
    assert rows.dtype == torch.float32
    assert rows[:, :4].tolist() == [[50_004, 0, 50_008, 4]]
    terms = model.loss(outputs, targets_for(images, [[10, 10, 30, 30]]))
    assert {term.dtype for term in terms.values()} == {torch.float32}


def test_coarse_levels_exist_only_for_large_objects_and_are_rebuilt():
    assert [levels_needed(np.array([[4, side]])) for side in (4, 150, 300, 1200)] == [2, 2, 3, 4]
    model = crownet(object_sides=np.array([[20, 20]]))
    crownet(options=model.options()).load_state_dict(model.state_dict())


def test_coarse_levels_do_not_depend_on_the_batch():
    stages, features = crownet().network.coarse, torch.randn(2, 96, 8, 8)
    torch.testing.assert_close(stages[0].train()(features)[:1], stages[0].eval()(features[:1]), atol=1e-4, rtol=0)


def test_class_rows_name_every_weight_that_depends_on_the_classes():
    two, three = crownet(classes=2), crownet(classes=3)
    weights = three.state_dict()
    changed = {name for name, weight in two.state_dict().items() if weight.shape != weights[name].shape}
    assert {name: len(rows) for name, rows in three.class_rows().items()} == {n: len(weights[n]) for n in changed}


def test_export_agrees_on_other_sizes():
    model = Decoded(crownet()).eval()
    graph = trace(model, {"images": torch.zeros(1, 64, 64, 3), "min_score": torch.tensor(0.5)}, "rows")
    run = Runner(graph.SerializeToString())
    for images in (torch.rand(1, 96, 160, 3) * 255, torch.rand(2, 224, 32, 3) * 255):
        with torch.no_grad():
            expected = model(images, torch.tensor(0.0))
        np.testing.assert_allclose(run(images.numpy(), np.zeros((), np.float32))[0], expected, atol=0.05)
        assert run(images.numpy(), np.ones((), np.float32))[0].shape == (0, 7)


def test_overfits_small_and_large_objects():
    model, images = crownet(options={"levels": 2}), noise(1, 128, 128) / 8
    boxes, labels = [[9, 14, 15, 20], [100, 10, 120, 24], [20, 40, 110, 120]], [0, 1, 0]
    for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
        images[0, label, y1:y2, x1:x2] = 255
    targets, optimizer = targets_for(images, boxes, labels), Muon(model, lr=6e-3, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 100)
    for _ in range(100):
        step(model, optimizer, images, targets)
        schedule.step()
    rows = model.decode(model(images), torch.tensor(0.4))
    rows = rows[batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], model.nms_iou)]
    overlaps, found = box_iou(targets.boxes, rows[:, :4]).max(dim=1)
    assert len(rows) == 3
    assert overlaps.min() > 0.75
    assert rows[found, 5].tolist() == labels


def test_orthogonalising_evens_out_singular_values():
    torch.manual_seed(0)
    matrices = [torch.randn(16, 144) * torch.linspace(1, 8, 16)[:, None], torch.randn(64, 16) * 1e-6]
    for matrix, result in zip(matrices, orthogonalise(matrices), strict=True):
        values = torch.linalg.svdvals(result)
        assert result.shape == matrix.shape
        assert 0.6 < values.min() <= values.max() < 1.3
    assert not orthogonalise([torch.zeros(4, 9)])[0].any()


def test_muon_resumes_exactly():
    images = noise(2, 64, 64)
    model, targets = crownet(), targets_for(images, [[10, 10, 30, 30]])
    optimizer = Muon(model, lr=6e-3, weight_decay=0.05)
    step(model, optimizer, images, targets)
    resumed = copy.deepcopy(model)
    resumed_optimizer = Muon(resumed, lr=1, weight_decay=0)
    resumed_optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step(model, optimizer, images, targets)
    step(resumed, resumed_optimizer, images, targets)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), atol=0, rtol=0)
