"""From a float graph to an int8 one, in ONNX's QuantizeLinear and DequantizeLinear form.

Only the inputs and weights of convolutions are rounded, so the last maps and all box arithmetic stay float32.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from crowsight.core.errors import CrowsightError
from crowsight.inference.runtime import Runner

_LARGEST_WEIGHT = 63
"""Seven bits. Without VNNI, x86 adds two products in 16 bits, which eight-bit weights would overflow."""


def quantize(graph: bytes, calibration: Sequence[Sequence[np.ndarray]]) -> bytes:
    """`calibration` holds typical inputs of the graph, from which each value's range is taken."""
    model = onnx.load_from_string(graph)
    weights = {each.name: each for each in model.graph.initializer}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv" and node.input[1] in weights]
    ranges = _measure_ranges(model, list(dict.fromkeys(node.input[0] for node in convolutions)), calibration)

    nodes: list[onnx.NodeProto] = []
    for name in dict.fromkeys(node.input[1] for node in convolutions):
        nodes.append(_round_weights(model.graph, weights[name]))
    for node in model.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in ranges:
                node.output[index] = f"{name}.float"
                nodes += _round_values(model.graph, name, *ranges[name])
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def _measure_ranges(
    model: onnx.ModelProto, names: Sequence[str], calibration: Sequence[Sequence[np.ndarray]]
) -> dict[str, tuple[float, float]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    run = Runner(probe.SerializeToString())

    def measure(*inputs: np.ndarray) -> np.ndarray:
        return np.array([(each.min(), each.max()) for each in run(*inputs)[1:]]).reshape(-1, 2)

    extremes = np.array([measure(*inputs) for inputs in calibration])
    if not np.isfinite(extremes).all():
        raise CrowsightError("The model's values overflow: its training diverged. Train with a lower --learning-rate.")
    # The pixels themselves keep their whole range, however dull the calibration images are.
    images, *others = calibration[0]
    black_and_white = np.stack([np.zeros_like(images[0]), np.full_like(images[0], 255)])
    extremes[0, :1] = measure(black_and_white, *others)[:1]
    lows, highs = extremes[..., 0].min(axis=0, initial=0), extremes[..., 1].max(axis=0, initial=1e-6)
    return dict(zip(names, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))


def _round_weights(graph: onnx.GraphProto, weights: onnx.TensorProto) -> onnx.NodeProto:
    """Replace a kernel by integers with one scale an output channel. Returns the node that restores it."""
    name, kernel = weights.name, numpy_helper.to_array(weights)
    scales = np.maximum(np.abs(kernel.reshape(len(kernel), -1)).max(axis=1), 1e-12) / _LARGEST_WEIGHT
    whole = np.rint(kernel.T / scales).T.astype(np.int8)
    weights.CopyFrom(numpy_helper.from_array(whole, f"{name}.int8"))
    steps = _add_steps(graph, name, scales, np.zeros(len(scales), np.int8))
    return helper.make_node("DequantizeLinear", [weights.name, *steps], [name], axis=0)


def _round_values(graph: onnx.GraphProto, name: str, low: float, high: float) -> list[onnx.NodeProto]:
    # Zero stays zero: with any offset, OpenVINO falls back to float or to a far slower kernel.
    scale, zero = (
        (max(-low / 128, high / 127), np.zeros((), np.int8)) if low < 0 else (high / 255, np.zeros((), np.uint8))
    )
    steps = _add_steps(graph, name, np.array(scale, np.float32), zero)
    return [
        helper.make_node("QuantizeLinear", [f"{name}.float", *steps], [f"{name}.int8"]),
        helper.make_node("DequantizeLinear", [f"{name}.int8", *steps], [name]),
    ]


def _add_steps(graph: onnx.GraphProto, name: str, scale: np.ndarray, zero: np.ndarray) -> list[str]:
    names = [f"{name}.scale", f"{name}.zero"]
    graph.initializer.extend(map(numpy_helper.from_array, (scale, zero), names))
    return names
