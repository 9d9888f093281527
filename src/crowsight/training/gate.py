"""Train the gate: a tiny network that marks, on a shrunken frame, the cells that may hold objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crowsight.core.card import Resize
from crowsight.core.dataset import Dataset
from crowsight.core.threads import map_ahead
from crowsight.images.pixels import Pixels
from crowsight.inference.fast_path import Gate
from crowsight.inference.model import Model
from crowsight.inference.quantize import quantize
from crowsight.inference.skipping import least_pixels, shrink_frame
from crowsight.inference.trace import trace
from crowsight.tiling.cut import scale_boxes
from crowsight.training.learner import half_type
from crowsight.training.muon import Muon

_LAYERS = ((16, 2), (32, 2), (32, 2), (32, 1))
"""Width and stride; narrow, because dense frames pay for the gate and gain nothing."""
_FINE_LAYER = (32, 2)
"""Added for a frame that is only halved, to end at cells of the same size."""
_CROP_CELLS = 6
_BATCH = 32
_LEARNING_RATE = 0.03
_OBJECT_WEIGHT = 6
_MOST_BYTES = 300e6
"""Of shrunken frames in memory."""


class _Example(NamedTuple):
    image: np.ndarray
    cells: np.ndarray
    """Shape (rows, columns, 2): whether each cell should be marked, and its weight in the loss."""


class _Network(nn.Module):
    def __init__(self, bands: int, stride: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for width, step in (*_LAYERS, _FINE_LAYER) if stride > 8 else _LAYERS:
            self.layers.extend([nn.Conv2d(bands, width, 3, step, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)])
            bands = width
        self.layers.append(nn.Conv2d(bands, 1, 1))

    def logits(self, images: Tensor) -> Tensor:
        return self.layers(images.permute(0, 3, 1, 2).float() - 128)

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(images).sigmoid()[:, 0]


def train_gate(model: Model, dataset: Dataset, min_score: float, steps: int, pixels: float, seed: int) -> Gate:
    """Learn where `model` finds objects in frames with about this many pixels. The threshold is left at 0.

    Labels teach it worse: it would spend itself on objects that the detector misses anyway.
    """
    rng = np.random.default_rng(seed)
    factors = np.array([model.resize.factor(*size) for size in dataset.sizes.tolist()])
    object_sides = (dataset.boxes.sides.min(axis=1) * factors[dataset.frame_index])[dataset.boxes.is_object]
    frame_pixels = dataset.sizes.prod(axis=1) * factors**2
    shrink, cell = _shrink_and_cell(np.quantile(object_sides, 0.05), np.median(frame_pixels))
    stride, bands, unscaled = cell // shrink, len(model.card.bands.order), model.with_resize(Resize())

    def example(index: int) -> _Example:
        array, size = model.scaled(dataset.frames[index])
        image = shrink_frame(array, shrink, cell, least_side=_CROP_CELLS * stride)
        (found,) = unscaled.predict_many([array], min_score, read=Pixels)
        labelled = scale_boxes(dataset.boxes_of(index).xyxy, np.array(size), np.array(array.shape[1::-1]))
        return _Example(image, _cells(found.xyxy / cell, labelled / cell, *np.array(image.shape[:2]) // stride))

    # In a survey nearly every frame is empty, so those with objects take turns with the rest.
    order = rng.permutation(len(dataset))
    has_objects = np.isin(order, dataset.frame_index[dataset.boxes.is_object])
    order = order[np.argsort(np.where(has_objects, has_objects.cumsum(), 3 * (~has_objects).cumsum()), kind="stable")]
    count = np.searchsorted(frame_pixels[order].cumsum(), min(pixels, _MOST_BYTES * shrink**2 / bands)) + 1
    examples = list(map_ahead(example, order[:count].tolist()))

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _fit(_Network(bands, stride), _batches(examples, stride, rng), steps)
    images = [crops.numpy() for (crops, _), _ in zip(_batches(examples, stride, rng), range(8), strict=False)]
    graph = trace(network, {"images": torch.from_numpy(images[0])}, "scores").SerializeToString()
    return Gate(graph=quantize(graph, [[each] for each in images]), shrink=shrink, cell=cell, threshold=0)


def _shrink_and_cell(small_side: float, frame_pixels: float) -> tuple[int, int]:
    """The gate must still see the small objects. The closest look pays only on large frames."""
    if small_side >= 32:
        return 8, 64
    return (2 if small_side < 16 and frame_pixels >= least_pixels(2) else 4), 32


def _cells(found: np.ndarray, labelled: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """From boxes measured in cells. Missed objects may go either way, and so may the rim that a margin covers."""
    cells = np.zeros((rows, columns, 2), np.float32)
    cells[..., 1] = 1
    rims = np.minimum((found[:, 2:] - found[:, :2]) / 2, 0.75)
    middles = found + np.hstack([rims, -rims])
    for xyxy, value in ((np.vstack([found, labelled]), (0, 0)), (middles, (1, _OBJECT_WEIGHT))):
        for x1, y1, x2, y2 in xyxy.astype(int).tolist():
            cells[y1 : y2 + 1, x1 : x2 + 1] = value
    return cells


def _batches(examples: Sequence[_Example], stride: int, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
    """Crops and their cells, half of them round an object."""
    extents = np.array([each.cells.shape[:2] for each in examples])
    marks = [np.argwhere(each.cells[..., 0]) for each in examples]
    owners, marked = np.repeat(np.arange(len(marks)), [len(each) for each in marks]), np.vstack(marks)
    while True:
        frames = rng.integers(len(examples), size=_BATCH)
        spots = rng.integers(extents[frames])
        if len(marked):
            picks = rng.integers(len(marked), size=_BATCH // 2)
            frames[::2], spots[::2] = owners[picks], marked[picks]
        corners = np.clip(spots - rng.integers(_CROP_CELLS, size=spots.shape), 0, extents[frames] - _CROP_CELLS)
        images, cells = [], []
        for frame, (y, x), (y2, x2) in zip(frames, corners.tolist(), (corners + _CROP_CELLS).tolist(), strict=True):
            images.append(examples[frame].image[y * stride : y2 * stride, x * stride : x2 * stride])
            cells.append(examples[frame].cells[y:y2, x:x2])
        yield torch.from_numpy(np.stack(images)), torch.from_numpy(np.stack(cells))


def _fit(network: _Network, batches: Iterator[tuple[Tensor, Tensor]], steps: int) -> _Network:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer, half = Muon(network, _LEARNING_RATE, weight_decay=0.05), half_type(torch.device("cpu"))
    for step, (images, cells) in zip(range(steps), batches, strict=False):
        for group in optimizer.param_groups:
            group["lr"] = _LEARNING_RATE * min((step + 1) / 10, 1 - step / steps)
        if flips := [axis for axis in (1, 2) if step & axis]:
            images, cells = images.flip(flips), cells.flip(flips)
        gain, offset = torch.rand(2, _BATCH, 1, 1, 1)
        with torch.autocast("cpu", half, enabled=half is not None):
            logits = network.logits(images.float().mul_(0.75 + 0.5 * gain).add_(40 * offset - 20))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits[:, 0].float(), cells[..., 0], cells[..., 1]).backward()
        optimizer.step()
    return network.eval()
