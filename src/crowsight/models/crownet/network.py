"""The layers.

Only dense convolutions, norms and ReLU: CPUs run these near their peak, in training and in int8, while
depthwise layers wait for memory. Nothing is global, so a region with a margin gives what the whole frame gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from crowsight.models.crownet.levels import FEWEST_LEVELS, Level
from crowsight.models.layers.blocks import Norm

BOX_CHANNELS = 4
_BACKGROUND_LOGIT = -5.0
_COARSE_DEPTH = 3


@dataclass(frozen=True)
class Shape:
    widths: tuple[int, int, int, int, int]
    """Channels at strides 2, 4, 8, 16 and 32."""
    depths: tuple[int, int, int, int, int]
    """Layers at each of them, after the one that halves the resolution."""
    neck_depth: int = 1
    shortcuts: bool = False
    """Residual connections, for deep shapes. A shallow one learns as well without them, and runs faster."""

    def layers(self, width: int, depth: int) -> list[nn.Module]:
        return [Residual(width) if self.shortcuts else Layer(width, width) for _ in range(depth)]

    def stage(self, inputs: int, width: int, depth: int) -> nn.Sequential:
        return nn.Sequential(Layer(inputs, width, stride=2), *self.layers(width, depth))


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm = Norm(outputs, momentum=0.03)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features).relu_()

    def linear(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features))


class Residual(Layer):
    def __init__(self, width: int) -> None:
        super().__init__(width, width)
        nn.init.constant_(self.norm.weight, 0.5)

    def forward(self, features: Tensor) -> Tensor:
        return (self.linear(features) + features).relu_()


class CoarseLayer(nn.Module):
    """Normalises each cell by its own channels.

    A batch holds so few cells at these strides that one large object would sway batch norm's statistics. The network
    would learn to rely on that, and fail when predicting.
    """

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.norm = nn.LayerNorm(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features).permute(0, 2, 3, 1)).permute(0, 3, 1, 2).relu()


class Merge(nn.Module):
    """Adds the context of coarser features to finer ones."""

    def __init__(self, coarse: int, fine: int, shape: Shape) -> None:
        super().__init__()
        self.narrow = Layer(coarse, fine, kernel=1)
        self.mix = nn.Sequential(*shape.layers(fine, shape.neck_depth))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + F.interpolate(self.narrow(coarse), scale_factor=2.0))


class Head(nn.Module):
    """From features to (batch, height, width, cells of one feature, box offsets and class logits)."""

    def __init__(self, width: int, classes: int, split: int) -> None:
        super().__init__()
        self.cells, self.channels = split**2, BOX_CHANNELS + classes
        self.conv = nn.Conv2d(width, self.cells * self.channels, 1)
        nn.init.normal_(self.conv.weight, std=0.01)
        assert self.conv.bias is not None
        bias = self.conv.bias.detach().view(self.cells, self.channels)
        bias[:, :BOX_CHANNELS], bias[:, BOX_CHANNELS:] = 0, _BACKGROUND_LOGIT

    def forward(self, features: Tensor) -> Tensor:
        # Channels-last is how the values already lie in memory, in PyTorch and in OpenVINO.
        values = self.conv(features).permute(0, 2, 3, 1)
        return values.reshape(*values.shape[:3], self.cells, self.channels)


class Network(nn.Module):
    def __init__(self, shape: Shape, bands: int, classes: int, levels: Sequence[Level]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(shape.stage, (bands, *shape.widths), shape.widths, shape.depths))
        width8, width16, width32 = shape.widths[2:]
        self.merge16 = Merge(width32, width16, shape)
        self.merge8 = Merge(width16, width8, shape)
        # These feed only their own heads, so small objects keep a narrow view and need only a narrow margin.
        inputs = (width32, width16)[: len(levels) - FEWEST_LEVELS]
        self.coarse = nn.ModuleList(_coarse_stage(width, width16) for width in inputs)
        self.heads = nn.ModuleList(
            Head(width16 if index else width8, classes, level.split) for index, level in enumerate(levels)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        pyramid = [images - 128]  # The first batch norm makes any scaling needless.
        for stage in self.stages:
            pyramid.append(stage(pyramid[-1]))
        at8, at16, deepest = pyramid[-3:]
        at16 = self.merge16(deepest, at16)
        features = [self.merge8(at16, at8), at16]
        for stage in self.coarse:
            deepest = stage(deepest)
            features.append(deepest)
        return [head(each) for head, each in zip(self.heads, features, strict=True)]


def _coarse_stage(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(CoarseLayer(inputs, width, 2), *(CoarseLayer(width, width) for _ in range(_COARSE_DEPTH)))
