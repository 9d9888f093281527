"""A Darknet network as a list of layers. The YOLO family and `.cfg` files both come down to this."""

from dataclasses import dataclass, replace
from typing import NamedTuple

Anchors = tuple[tuple[float, float], ...]
BOX_VALUES = 5
"""Each anchor predicts x, y, width, height and objectness, then the classes."""


@dataclass(frozen=True)
class Convolution:
    filters: int
    size: int
    stride: int = 1
    activation: str = "leaky"
    norm: bool = True
    groups: int = 1
    dilation: int = 1


@dataclass(frozen=True)
class MaxPool:
    size: int
    stride: int


@dataclass(frozen=True)
class Upsample:
    factor: int = 2


@dataclass(frozen=True)
class Dropout:
    probability: float


@dataclass(frozen=True)
class Route:
    """Joins the channels of earlier layers, taking one of `parts` equal parts of each."""

    sources: tuple[int, ...]
    parts: int = 1
    part: int = 0


@dataclass(frozen=True)
class Shortcut:
    """Adds earlier layers to the previous one, which is the first of `sources`."""

    sources: tuple[int, ...]
    activation: str = "linear"


@dataclass(frozen=True)
class Head:
    """Marks the previous convolution as an output. Most fields keep their names from the `[yolo]` section."""

    anchors: Anchors
    scale_x_y: float = 1.0
    ignore_thresh: float = 0.7
    iou_thresh: float = 1.0
    ciou_weight: float | None = None
    """None for YOLOv3's loss on coordinates."""
    new_coords: bool = False


Layer = Convolution | MaxPool | Upsample | Dropout | Route | Shortcut | Head


class Node(NamedTuple):
    """A layer in its place in the network."""

    layer: Layer
    sources: tuple[int, ...]  # -1 is the image
    inputs: int  # channels of the first source
    channels: int
    stride: float


@dataclass(frozen=True)
class Architecture:
    layers: tuple[Layer, ...]
    input_size: tuple[int, int] = (416, 416)
    bands: int = 3
    classes: int = 80

    def nodes(self) -> list[Node]:
        """Follow channels and strides through the layers. Output convolutions get their width from `classes`."""
        nodes: list[Node] = []
        shapes = {-1: (self.bands, 1.0)}
        for index, (layer, following) in enumerate(zip(self.layers, (*self.layers[1:], None), strict=True)):
            sources = layer.sources if isinstance(layer, Route | Shortcut) else (index - 1,)
            inputs, stride = shapes[sources[0]]
            channels = inputs
            match layer:
                case Convolution():
                    if isinstance(following, Head):
                        layer = replace(layer, filters=len(following.anchors) * (BOX_VALUES + self.classes))
                    channels, stride = layer.filters, stride * layer.stride
                case MaxPool():
                    stride *= layer.stride
                case Upsample():
                    stride /= layer.factor
                case Route():
                    channels = sum(shapes[source][0] for source in sources) // layer.parts
            shapes[index] = channels, stride
            nodes.append(Node(layer, sources, inputs, channels, stride))
        return nodes
