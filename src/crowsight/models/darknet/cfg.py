"""Darknet's `.cfg` text, read into an `Architecture` that takes images of any size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from crowsight.core.card import MAX_INPUT_SIDE
from crowsight.core.errors import CrowsightError
from crowsight.models.darknet.layers import (
    Architecture,
    Convolution,
    Dropout,
    Head,
    Layer,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
)
from crowsight.models.layers.blocks import ACTIVATIONS

MAX_PARAMETERS = 2_000_000_000
_MAX_NUMBER = 1 << 16
_MAX_KERNEL = 64
_HEAD_STRIDES = (4, 8, 16, 32, 64, 128, 256)
# Settings that change what a layer computes, with the value at which they do nothing. Others only steer training.
_UNSUPPORTED = {
    **dict.fromkeys(("antialiasing", "assisted_excitation", "binary", "coordconv", "flipped", "xnor"), "0"),
    **dict.fromkeys(("maxpool_depth", "rotate", "stretch", "stretch_sway", "sway", "dontload"), "0"),
    **dict.fromkeys(("share_index", "stride_x", "stride_y"), ""),
    "weights_type": "none",
    "scale": "1",
}


@dataclass
class _Section:
    kind: str
    place: str
    index: int
    values: dict[str, str] = field(default_factory=dict)

    def refuse(self, problem: str) -> NoReturn:
        raise CrowsightError(f"{self.place}: [{self.kind}] {problem}.")

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        if key not in self.values:
            return self.refuse(f"has no {key}. Add it") if default is None else [default]
        try:
            numbers = [float(part) for part in self.values[key].strip(",").split(",")]
        except ValueError:
            numbers = [math.nan]
        if not all(abs(number) <= _MAX_NUMBER for number in numbers):
            self.refuse(f"has {key}={self.values[key][:60]}; it must be numbers up to {_MAX_NUMBER}")
        return numbers

    def number(self, key: str, default: float | None = None, low: float = 0, high: float = _MAX_NUMBER) -> float:
        number = self.numbers(key, default)[0]
        if not low <= number <= high:
            self.refuse(f"has {key}={number:g}; it must be between {low:g} and {high:g}")
        return number

    def whole(self, key: str, default: int | None = None, low: int = 1, high: int = _MAX_NUMBER) -> int:
        return int(self.number(key, default, low, high))

    def activation(self, default: str) -> str:
        name = self.values.get("activation", default)
        if name not in ACTIVATIONS:
            self.refuse(f"has activation={name}. Crowsight knows {', '.join(ACTIVATIONS)}")
        return name

    def sources(self, key: str) -> tuple[int, ...]:
        sources = tuple(int(number if number >= 0 else self.index + number) for number in self.numbers(key))
        if not all(0 <= source < self.index for source in sources):
            self.refuse(f"is layer {self.index} and has {key}={self.values[key]}; it can only read earlier layers")
        return sources


def parse_cfg(text: str, name: str) -> Architecture:
    """Read the text of a `.cfg` file. Errors call it `name`."""
    net, *sections = _sections(text, name)
    layers: list[Layer] = []
    for section in sections:
        if section.kind not in _READERS:
            section.refuse(f"is a layer that Crowsight does not know. It knows {', '.join(_READERS)}")
        for key, harmless in _UNSUPPORTED.items():
            if section.values.get(key, harmless) != harmless:
                section.refuse(f"has {key}={section.values[key]}, which Crowsight does not support")
        layers.append(_READERS[section.kind](section))
    classes = {section.whole("classes", 20) for section in sections if section.kind == "yolo"}
    if len(classes) != 1:
        found = f"[yolo] layers with classes={sorted(classes)}" if classes else "no [yolo] layer"
        raise CrowsightError(f"{name} has {found}. A detector needs [yolo] layers that agree on their classes.")
    size = net.whole("width", 416, high=MAX_INPUT_SIDE), net.whole("height", 416, high=MAX_INPUT_SIDE)
    architecture = Architecture(tuple(layers), size, net.whole("channels", 3), classes.pop())
    _check_connections(architecture, sections)
    return architecture


def asks_for_letterbox(text: str, name: str) -> bool:
    return bool(_sections(text, name)[0].whole("letter_box", 0, low=0))


def _sections(text: str, name: str) -> list[_Section]:
    sections: list[_Section] = []
    for number, written in enumerate(text.splitlines(), 1):
        line = "".join(written.partition("#")[0].split()).lower()
        key, equals, value = line.partition("=")
        if line.startswith("["):
            kind = line.strip("[]")
            kind = {"network": "net", "conv": "convolutional", "max": "maxpool"}.get(kind, kind)
            sections.append(_Section(kind, f"{name}, line {number}", len(sections) - 1))
        elif equals and sections:
            sections[-1].values.setdefault(key, value)
        elif line and not line.startswith(";"):
            raise CrowsightError(
                f"{name}, line {number}: found {written[:60]!r}, where a Darknet cfg has a [section] or its key=value."
            )
    if not sections or sections[0].kind != "net":
        raise CrowsightError(f"{name} does not start with a [net] section, so it is not a Darknet cfg.")
    return sections


def _convolution(section: _Section) -> Convolution:
    size, stride = section.whole("size", 1, high=_MAX_KERNEL), section.whole("stride", 1)
    padding = size // 2 if section.whole("pad", 0, low=0) else section.whole("padding", 0, low=0)
    if padding != size // 2 or size % 2 == 0:
        section.refuse(f"has size={size} and padding {padding}, which shifts the map. Use an odd size and pad=1")
    return Convolution(
        section.whole("filters", 1),
        size,
        stride,
        section.activation("logistic"),
        bool(section.whole("batch_normalize", 0, low=0)),
        section.whole("groups", 1),
        section.whole("dilation", 1, high=_MAX_KERNEL),
    )


def _max_pool(section: _Section) -> MaxPool:
    stride = section.whole("stride", 1)
    size = section.whole("size", stride, high=_MAX_KERNEL)
    section.whole("padding", size - 1, size - 1, size - 1)
    return MaxPool(size, stride)


def _route(section: _Section) -> Route:
    parts = section.whole("groups", 1)
    return Route(section.sources("layers"), parts, section.whole("group_id", 0, 0, parts - 1))


def _head(section: _Section) -> Head:
    sides = section.numbers("anchors")
    if len(sides) % 2 or min(sides) <= 0:
        section.refuse(f"has anchors={section.values['anchors']}; they must be pairs of a positive width and height")
    anchors = list(zip(sides[::2], sides[1::2], strict=True))
    mask = section.numbers("mask") if "mask" in section.values else range(len(anchors))
    if not all(0 <= index < len(anchors) for index in mask):
        section.refuse(f"has mask={section.values['mask']}, but only anchors 0 to {len(anchors) - 1}")
    return Head(
        tuple(anchors[int(index)] for index in mask),
        section.number("scale_x_y", 1, 1, 4),
        section.number("ignore_thresh", 0.5, 0.01),
        section.number("iou_thresh", 1),
        None if section.values.get("iou_loss", "mse") == "mse" else section.number("iou_normalizer", 0.75),
        bool(section.whole("new_coords", 0, low=0)),
    )


_READERS: dict[str, Callable[[_Section], Layer]] = {
    "convolutional": _convolution,
    "maxpool": _max_pool,
    "upsample": lambda section: Upsample(section.whole("stride", 2)),
    "dropout": lambda section: Dropout(section.number("probability", 0.2, high=1)),
    "route": _route,
    "shortcut": lambda section: Shortcut((section.index - 1, *section.sources("from")), section.activation("linear")),
    "yolo": _head,
}


def _check_connections(architecture: Architecture, sections: list[_Section]) -> None:
    nodes = architecture.nodes()
    parameters = 0
    for node, section in zip(nodes, sections, strict=True):
        layer = node.layer
        sources = [nodes[source] for source in node.sources if source >= 0]
        if len({source.stride for source in sources}) > 1:
            section.refuse(f"joins maps of strides {[source.stride for source in sources]}, which must be equal")
        if not 1 <= node.stride <= _HEAD_STRIDES[-1]:
            section.refuse(f"has stride {node.stride:g} over the image; it must be from 1 to {_HEAD_STRIDES[-1]}")
        match layer:
            case Convolution():
                if node.inputs % layer.groups or node.channels % layer.groups:
                    section.refuse(f"cannot split {node.inputs} and {node.channels} channels in {layer.groups} groups")
                if node.channels != section.whole("filters", 1):
                    section.refuse(f"needs filters={node.channels} for the classes and mask of the [yolo] after it")
                parameters += node.inputs // layer.groups * node.channels * layer.size**2
                if parameters > MAX_PARAMETERS:
                    section.refuse(f"takes the network past the limit of {MAX_PARAMETERS:,} parameters")
            case Route() if any(source.channels % layer.parts for source in sources):
                section.refuse(f"cannot split {[source.channels for source in sources]} channels in {layer.parts}")
            case Head():
                before = sources[0].layer if sources else None
                wanted = "logistic" if layer.new_coords else "linear"
                if not isinstance(before, Convolution) or before.norm or before.activation != wanted:
                    section.refuse(f"must follow a [convolutional] with activation={wanted} and no batch_normalize")
                if node.stride not in _HEAD_STRIDES:
                    section.refuse(f"has stride {node.stride:g}; it must be one of {_HEAD_STRIDES}")
