"""From a PyTorch detector to an ONNX graph that is known to agree with it."""

import copy
import io
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from crowsight.core.card import ModelCard
from crowsight.core.geometry import round_up
from crowsight.inference.fast_path import FastPath
from crowsight.inference.runtime import Runner
from crowsight.inference.stored import StoredGraph
from crowsight.inference.torch_network import measure_traits
from crowsight.models.detector import Detector

OPSET = 18


class ExportError(Exception):
    """The detector has no faithful ONNX form. The message says why, in one line."""


class _FromBytes(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, images: Tensor, min_score: Tensor) -> tuple[Tensor, ...]:
        maps = self.detector(images.permute(0, 3, 1, 2).float())
        return self.detector.decode(maps, min_score), *maps


def trace_detector(detector: Detector, card: ModelCard) -> StoredGraph:
    """A float graph from `images`, uint8 (batch, height, width, bands), and `min_score` to the `rows` of `decode`."""
    bands = len(card.bands.order)
    module = _FromBytes(copy.deepcopy(detector).cpu().float()).eval()
    side = round_up(64, detector.size_divisor)
    try:
        graph = trace(module, {"images": _noise(1, side, side, bands), "min_score": torch.tensor(0.5)}, "rows")
        _verify(graph, module, _noise(2, 2 * side, 3 * side, bands))
    except Exception as error:  # Any network may be given, and both libraries fail in many ways.
        lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
        raise ExportError(lines[-1].strip()[:200]) from error
    del graph.graph.output[1:]
    fast_path = FastPath(traits=measure_traits(module.detector, bands))
    return StoredGraph(card, fast_path, graph.SerializeToString(), int8=False)


def trace(module: nn.Module, inputs: dict[str, Tensor], output: str) -> onnx.ModelProto:
    """Record what a module does to `images` of any number and size, and to its other inputs."""
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The TorchScript exporter takes a second where the newer one takes a minute.
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes={"images": {0: "batch", 1: "height", 2: "width"}, output: {0: "count"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _noise(*shape: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


def _verify(graph: onnx.ModelProto, module: _FromBytes, images: Tensor) -> None:
    """Tracing silently freezes whatever Python computes, so try another batch, size and threshold."""
    rows, *maps = Runner(graph.SerializeToString())(images.numpy(), np.zeros((), np.float32))
    with torch.no_grad():
        _, *expected_maps = module(images, torch.tensor(0.0))
        # Decoding the graph's own maps keeps rounding from choosing other peaks.
        expected = module.detector.decode([torch.from_numpy(each) for each in maps], torch.tensor(0.0)).numpy()
    for found, wanted in zip(maps, expected_maps, strict=True):
        if found.shape != wanted.shape or np.abs(found - wanted.numpy()).max() > 0.01 * (1 + wanted.abs().max()):
            raise ExportError("its graph and PyTorch give different maps")
    samples = expected[:: len(expected) // 32 + 1]
    if np.mean([np.isclose(rows, row, 1e-3, 1e-2).all(axis=1).any() for row in samples] or [1]) < 0.75:
        raise ExportError("its graph and PyTorch give different boxes")
