"""EfficientDet's layers: the bidirectional feature pyramid, and heads shared by its five levels."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crowsight.models.layers.blocks import Norm, conv_block, with_norm

LEVELS = 5
_NORM_EPS = 1e-3
_FUSION_EPS = 1e-4


class BiFpn(nn.Module):
    """Turns a backbone's maps at strides 8, 16 and 32 into five of one width, at strides 8 to 128."""

    def __init__(self, channels: Sequence[int], width: int, repeats: int) -> None:
        super().__init__()
        self.to_coarser = _projection(channels[-1], width)
        self.cells = nn.ModuleList(
            _Cell([*channels, width, width] if repeat == 0 else [width] * LEVELS, width) for repeat in range(repeats)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        coarser = _halve(self.to_coarser(maps[-1]))
        maps = [*maps, coarser, _halve(coarser)]
        for cell in self.cells:
            maps = cell(maps)
        return maps


class _Cell(nn.Module):
    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(_Fusion(channels[level], width, 2) for level in reversed(range(LEVELS - 1)))
        self.up = nn.ModuleList(
            _Fusion(channels[level], width, 3 if level < LEVELS - 1 else 2) for level in range(1, LEVELS)
        )

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        maps = list(inputs)
        for level, fuse in zip(reversed(range(LEVELS - 1)), self.down, strict=True):
            doubled = F.interpolate(maps[level + 1], scale_factor=2)
            if level >= 2:  # halving rounds up beyond the backbone, so images need only be a multiple of 32
                doubled = doubled[:, :, : inputs[level].shape[2], : inputs[level].shape[3]]
            maps[level] = fuse(inputs[level], doubled)
        for level, fuse in enumerate(self.up, 1):
            between = [maps[level]] if level < LEVELS - 1 else []
            maps[level] = fuse(inputs[level], *between, _halve(maps[level - 1]))
        return maps


class _Fusion(nn.Module):
    """A learned weighted mean of maps, then swish and a separable convolution. Only the first may differ in width."""

    def __init__(self, channels: int, width: int, count: int) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.ones(count))
        self.project = nn.Identity() if channels == width else _projection(channels, width)
        self.mix = with_norm(_separable(width, width), width, "linear", _NORM_EPS)

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        shares = self.shares.relu()
        shares = shares / (shares.sum() + _FUSION_EPS)
        total = self.project(first) * shares[0]
        for index, other in enumerate(others, 1):
            total = total + other * shares[index]
        return self.mix(F.silu(total))


class SharedHead(nn.Module):
    """The same convolutions on every level, each level with its own normalisation."""

    def __init__(self, width: int, depth: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        self.convs = nn.ModuleList(_separable(width, width) for _ in range(depth))
        self.norms: Any = nn.ModuleList(
            nn.ModuleList(Norm(width, _NORM_EPS) for _ in range(LEVELS)) for _ in range(depth)
        )
        self.output = _separable(width, outputs, bias=True)
        nn.init.constant_(self.output.get_parameter("1.bias"), bias)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        for conv, norms in zip(self.convs, self.norms, strict=True):
            maps = [F.silu(norm(conv(level))) for level, norm in zip(maps, norms, strict=True)]
        return [self.output(level) for level in maps]


def _separable(inputs: int, outputs: int, bias: bool = False) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.Conv2d(inputs, outputs, 1, bias=bias))


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return conv_block(inputs, outputs, 1, activation="linear", eps=_NORM_EPS)


def _halve(maps: Tensor) -> Tensor:
    return F.max_pool2d(maps, 3, stride=2, padding=1)
