"""Darknet's `.weights` files: a short header, then the float32 values of each convolution in order."""

import math
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from crowsight.core.errors import CrowsightError
from crowsight.models.darknet.layers import Convolution, Node

Shapes = dict[str, tuple[int, ...]]


def layout(nodes: Sequence[Node]) -> list[Shapes]:
    """For each convolution, the names of its tensors in a `Network` and their shapes, in the order of the file."""
    convolutions = []
    for index, node in enumerate(nodes):
        if isinstance(layer := node.layer, Convolution):
            vectors = ["norm.bias", "norm.weight", "norm.running_mean", "norm.running_var"]
            shapes: Shapes = dict.fromkeys(vectors if layer.norm else ["conv.bias"], (layer.filters,))
            shapes["conv.weight"] = (layer.filters, node.inputs // layer.groups, layer.size, layer.size)
            convolutions.append({f"layers.{index}.{name}": shape for name, shape in shapes.items()})
    return convolutions


def fitting_sizes(path: Path, nodes: Sequence[Node]) -> list[int]:
    """The sizes in bytes at which this file would end with the first convolution, the second, and so on."""
    sizes = (4 * sum(map(math.prod, shapes.values())) for shapes in layout(nodes))
    return list(accumulate(sizes, initial=_header_bytes(path)))[1:]


def read_weights(path: Path, nodes: Sequence[Node], network_name: str, whole: bool) -> dict[str, Tensor]:
    """The tensors in a file, by their names in a `Network`. Unless `whole`, it may end after any convolution."""
    size, sizes = path.stat().st_size, fitting_sizes(path, nodes)
    if size not in sizes:
        raise CrowsightError(
            f"{path} has {size:,} bytes, but {network_name} needs {sizes[-1]:,}. The file is truncated, or belongs to "
            "another network or number of classes. Fetch it again, or put its own .cfg beside it under the same name."
        )
    held = sizes.index(size) + 1
    if whole and held < len(sizes):
        raise CrowsightError(
            f"{path} holds only {held} of the {len(sizes)} convolutions of {network_name}, so it is a backbone or "
            "truncated, and cannot predict. Pass it to `crowsight train --init`, or use the whole file."
        )
    shapes = {name: shape for convolution in layout(nodes)[:held] for name, shape in convolution.items()}
    values = torch.from_numpy(np.fromfile(path, "<f4", offset=_header_bytes(path)))
    parts = values.split([math.prod(shape) for shape in shapes.values()])
    tensors = {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
    for name, tensor in tensors.items():
        if not tensor.isfinite().all() or (name.endswith("running_var") and tensor.min() < 0):
            raise CrowsightError(
                f"{path} has impossible values in {name}. The file is damaged, its training diverged, or it does not "
                f"belong to {network_name}. Use another file."
            )
    return tensors


def _header_bytes(path: Path) -> int:
    """Three version numbers, then the count of images seen, which has had 64 bits since version 0.2."""
    version = np.fromfile(path, "<i4", count=2).tolist()
    if len(version) < 2 or not all(0 <= number < 1000 for number in version):
        raise CrowsightError(f"{path} does not start like a Darknet weights file. Fetch it again.")
    return 20 if 10 * version[0] + version[1] >= 2 else 16
