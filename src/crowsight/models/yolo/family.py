"""The published YOLO networks, layer for layer, so that their `.weights` files fit."""

from collections.abc import Callable

from crowsight.models.darknet.cfg import parse_cfg
from crowsight.models.darknet.layers import (
    BOX_VALUES,
    Anchors,
    Architecture,
    Convolution,
    Head,
    Layer,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
)
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import register
from crowsight.models.yolo.detector import Yolo

_V3_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
_V4_ANCHORS = ((12, 16), (19, 36), (40, 28), (36, 75), (76, 55), (72, 146), (142, 110), (192, 243), (459, 401))
_TINY_ANCHORS = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))
_STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))  # width and residual blocks of Darknet-53
_CIOU_WEIGHT = 0.07


class _Stack:
    """Layers in the making. Each method returns the index of the last layer that it added."""

    def __init__(self, activation: str = "leaky") -> None:
        self.layers: list[Layer] = []
        self.activation = activation

    def add(self, layer: Layer) -> int:
        self.layers.append(layer)
        return len(self.layers) - 1

    def conv(self, filters: int, size: int, stride: int = 1) -> int:
        return self.add(Convolution(filters, size, stride, self.activation))

    def route(self, *sources: int) -> int:
        return self.add(Route(sources))

    def residual(self, inner: int, outer: int) -> int:
        start = self.conv(inner, 1) - 1
        return self.add(Shortcut((self.conv(outer, 3), start)))

    def alternate(self, width: int, count: int = 5) -> int:
        """1x1 convolutions of this width, with 3x3 ones of twice the width between them."""
        for _ in range(count // 2):
            self.conv(width, 1)
            self.conv(2 * width, 3)
        return self.conv(width, 1)

    def upsample(self, width: int) -> int:
        self.conv(width, 1)
        return self.add(Upsample())

    def predict(self, width: int, head: Head) -> None:
        self.conv(width, 3)
        self.add(Convolution(len(head.anchors) * (BOX_VALUES + Architecture.classes), 1, 1, "linear", norm=False))
        self.add(head)

    def tiny_heads(self, lateral: int, coarse: Head, fine: Head) -> Architecture:
        neck = self.conv(256, 1)
        self.predict(512, coarse)
        self.route(neck)
        self.route(self.upsample(128), lateral)
        self.predict(256, fine)
        return Architecture(tuple(self.layers))


def yolov3() -> Architecture:
    net, stages = _Stack(), {}
    net.conv(32, 3)
    for width, blocks in _STAGES:
        net.conv(width, 3, stride=2)
        for _ in range(blocks):
            stages[width] = net.residual(width // 2, width)

    neck = net.alternate(512)
    net.predict(1024, Head(_V3_ANCHORS[6:]))
    for width, anchors in ((256, _V3_ANCHORS[3:6]), (128, _V3_ANCHORS[:3])):
        net.route(neck)
        net.route(net.upsample(width), stages[2 * width])
        neck = net.alternate(width)
        net.predict(2 * width, Head(anchors))
    return Architecture(tuple(net.layers))


def yolov3_tiny() -> Architecture:
    net, stages = _Stack(), {}
    for width in (16, 32, 64, 128, 256, 512):
        stages[width] = net.conv(width, 3)
        net.add(MaxPool(2, stride=1 if width == 512 else 2))
    net.conv(1024, 3)
    return net.tiny_heads(stages[256], Head(_TINY_ANCHORS[3:]), Head(_TINY_ANCHORS[:3]))


def yolov4() -> Architecture:
    net, stages = _Stack("mish"), {}
    net.conv(32, 3)
    for width, blocks in _STAGES:  # cross-stage partial: half of each stage bypasses its residual blocks
        branch = max(width // 2, 64)
        entry = net.conv(width, 3, stride=2)
        bypass = net.conv(branch, 1)
        net.route(entry)
        net.conv(branch, 1)
        for _ in range(blocks):
            net.residual(width // 2, branch)
        net.route(net.conv(branch, 1), bypass)
        stages[width] = net.conv(width, 1)

    net.activation = "leaky"
    pyramid = [net.alternate(512, count=3)]
    for size in (5, 9, 13):
        if len(pyramid) > 1:
            net.route(pyramid[0])
        pyramid.append(net.add(MaxPool(size, stride=1)))
    net.route(*reversed(pyramid))
    necks = {512: net.alternate(512, count=3)}
    for width in (256, 128):
        coarser = net.upsample(width)
        net.route(stages[2 * width])
        net.route(net.conv(width, 1), coarser)
        necks[width] = net.alternate(width)

    def head(anchors: Anchors, scale_x_y: float) -> Head:
        return Head(anchors, scale_x_y, iou_thresh=0.213, ciou_weight=_CIOU_WEIGHT)

    neck = necks[128]
    net.predict(256, head(_V4_ANCHORS[:3], 1.2))
    for width, anchors, scale_x_y in ((256, _V4_ANCHORS[3:6], 1.1), (512, _V4_ANCHORS[6:], 1.05)):
        net.route(neck)
        net.route(net.conv(width, 3, stride=2), necks[width])
        neck = net.alternate(width)
        net.predict(2 * width, head(anchors, scale_x_y))
    return Architecture(tuple(net.layers), input_size=(608, 608))


def yolov4_tiny() -> Architecture:
    net = _Stack()
    net.conv(32, 3, stride=2)
    net.conv(64, 3, stride=2)
    for width in (64, 128, 256):
        entry = net.conv(width, 3)
        net.add(Route((entry,), parts=2, part=1))
        first = net.conv(width // 2, 3)
        net.route(net.conv(width // 2, 3), first)
        merged = net.conv(width, 1)
        net.route(entry, merged)
        net.add(MaxPool(2, stride=2))
    net.conv(512, 3)
    coarse, fine = (Head(own, 1.05, ciou_weight=_CIOU_WEIGHT) for own in (_TINY_ANCHORS[3:], _TINY_ANCHORS[1:4]))
    return net.tiny_heads(merged, coarse, fine)


def _register(name: str, architecture: Callable[[], Architecture]) -> None:
    register(name)(lambda blueprint: Yolo(architecture(), blueprint))


_register("yolov3", yolov3)
_register("yolov3-tiny", yolov3_tiny)
_register("yolov4", yolov4)
_register("yolov4-tiny", yolov4_tiny)


@register("darknet", listed=False)
def _from_cfg(blueprint: Blueprint) -> Detector:
    """Any other network, whose cfg text travels in its options."""
    return Yolo(parse_cfg(str(blueprint.options.get("cfg", "")), "The model's cfg"), blueprint)
