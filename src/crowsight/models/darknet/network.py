"""A list of Darknet layers as a torch module."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crowsight.models.darknet.layers import Convolution, Dropout, Head, MaxPool, Node, Route, Shortcut, Upsample
from crowsight.models.layers.blocks import ACTIVATIONS, with_norm


class Network(nn.Module):
    """Gives the logits that enter each `Head`, in the order of the layers."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__()
        self.nodes = nodes
        self.outputs = [index - 1 for index, node in enumerate(nodes) if isinstance(node.layer, Head)]
        self.layers = nn.ModuleList(_module(node, nodes, index in self.outputs) for index, node in enumerate(nodes))
        self._last_reader = {source: index for index, node in enumerate(nodes) for source in node.sources}
        self._last_reader |= dict.fromkeys(self.outputs, len(nodes))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = {-1: images / 255}
        for index, (node, module) in enumerate(zip(self.nodes, self.layers, strict=True)):
            maps[index] = module(*(maps[source] for source in node.sources))
            maps = {source: kept for source, kept in maps.items() if self._last_reader.get(source, 0) > index}
        return [maps[index] for index in self.outputs]


def _module(node: Node, nodes: Sequence[Node], is_output: bool) -> nn.Module:
    match layer := node.layer:
        case Convolution(filters, size, stride, activation, norm, groups, dilation):
            conv = nn.Conv2d(node.inputs, filters, size, stride, size // 2 * dilation, dilation, groups, bias=not norm)
            if norm:
                return with_norm(conv, filters, activation)
            # An output stays in logits for the loss, even where the cfg squashes it.
            return nn.Sequential(
                OrderedDict(conv=conv, activation=ACTIVATIONS["linear" if is_output else activation]())
            )
        case MaxPool(size, stride):
            before = (size - 1) // 2
            if size % 2 or size == stride == 2:
                return nn.MaxPool2d(size, stride, before)
            return nn.Sequential(nn.ReplicationPad2d((before, before + 1) * 2), nn.MaxPool2d(size, stride))
        case Upsample(factor):
            return nn.Upsample(scale_factor=factor)
        case Dropout(probability):
            return nn.Dropout(probability)
        case Route():
            return _Join([nodes[source].channels // layer.parts for source in node.sources], layer)
        case Shortcut():
            return _Sum([node.channels - nodes[source].channels for source in node.sources[1:]], layer)
    return nn.Identity()


class _Join(nn.Module):
    def __init__(self, widths: list[int], route: Route) -> None:
        super().__init__()
        self.widths, self.route = widths, route

    def forward(self, *maps: Tensor) -> Tensor:
        if self.route.parts > 1:
            part = self.route.part
            maps = tuple(m[:, part * width : (part + 1) * width] for m, width in zip(maps, self.widths, strict=True))
        return maps[0] if len(maps) == 1 else torch.cat(maps, 1)


class _Sum(nn.Module):
    """Where the maps differ in width, Darknet adds the channels that they have in common."""

    def __init__(self, missing_channels: list[int], shortcut: Shortcut) -> None:
        super().__init__()
        self.missing_channels = missing_channels
        self.activation = ACTIVATIONS[shortcut.activation]()

    def forward(self, total: Tensor, *others: Tensor) -> Tensor:
        for other, missing in zip(others, self.missing_channels, strict=True):
            if missing > 0:
                other = F.pad(other, (0, 0, 0, 0, 0, missing))
            total = total + (other[:, :missing] if missing < 0 else other)
        return self.activation(total)
