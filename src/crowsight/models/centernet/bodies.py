"""The networks under CenterNet's heads. Each turns images into a list of maps at stride 4, one a stack."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from crowsight.models.backbones import Backbone
from crowsight.models.detector import Blueprint
from crowsight.models.layers.blocks import conv_block, with_norm
from crowsight.models.layers.deformable import DeformableConv


class DeformableResNet(nn.Module):
    """A backbone, then three stages that each deform and double its last map."""

    size_divisor = 32
    stacks = 1

    def __init__(self, name: str, blueprint: Blueprint, widths: tuple[int, int, int] = (256, 128, 64)) -> None:
        super().__init__()
        self.backbone = Backbone(name, blueprint, strides=(32,))
        self.pretrained, self.channels = self.backbone.pretrained, widths[-1]
        self.neck = nn.Sequential()
        for inputs, width in pairwise((*self.backbone.channels, *widths)):
            self.neck.append(with_norm(DeformableConv(inputs, width), width))
            self.neck.append(with_norm(_doubling(width), width))

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.neck(self.backbone(images)[0])]


def _doubling(width: int) -> nn.ConvTranspose2d:
    """A transposed convolution that starts as bilinear upsampling."""
    layer = nn.ConvTranspose2d(width, width, 4, stride=2, padding=1, bias=False)
    ramp = torch.tensor([0.25, 0.75, 0.75, 0.25])
    nn.init.zeros_(layer.weight).data.diagonal().copy_(ramp.outer(ramp)[..., None])
    return layer


class StackedHourglass(nn.Module):
    """Hourglass-104 at its default widths."""

    pretrained = False
    stacks = 2

    def __init__(self, bands: int, widths: Sequence[int] = (256, 256, 384, 384, 384, 512)) -> None:
        super().__init__()
        self.size_divisor = 4 << (len(widths) - 1)
        self.channels = width = widths[0]
        self.stem = nn.Sequential(conv_block(bands, width // 2, 7, stride=2), _Residual(width // 2, width, stride=2))
        self.first, self.second = (nn.Sequential(_Hourglass(widths), conv_block(width, width)) for _ in range(2))
        self.from_stem, self.from_first = (conv_block(width, width, 1, activation="linear") for _ in range(2))
        self.between = _Residual(width, width)

    def forward(self, images: Tensor) -> list[Tensor]:
        stem = self.stem(images / 64 - 2)
        first = self.first(stem)
        return [first, self.second(self.between((self.from_stem(stem) + self.from_first(first)).relu_()))]


class _Hourglass(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        outer, inner = widths[:2]
        self.skip = nn.Sequential(_Residual(outer, outer), _Residual(outer, outer))
        self.descent = nn.Sequential(
            _Residual(outer, inner, stride=2),
            _Residual(inner, inner),
            _Hourglass(widths[1:]) if len(widths) > 2 else nn.Sequential(*(_Residual(inner, inner) for _ in range(4))),
            _Residual(inner, inner),
            _Residual(inner, outer),
            nn.Upsample(scale_factor=2),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.skip(maps) + self.descent(maps)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_block(inputs, outputs, 3, stride), conv_block(outputs, outputs, activation="linear")
        )
        # Each block starts as its shortcut, which lets a hundred layers learn from the first step.
        nn.init.zeros_(self.branch.get_parameter("1.norm.weight"))
        reshapes = stride > 1 or inputs != outputs
        self.shortcut = conv_block(inputs, outputs, 1, stride, "linear") if reshapes else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return (self.branch(maps) + self.shortcut(maps)).relu_()
