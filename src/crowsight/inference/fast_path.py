"""What training stores beside the weights so that a model runs fast, and without torch. See docs/files.md."""

from typing import Annotated

import msgspec

from crowsight.core.card import FORMAT_VERSION, Share

RECORD = "fast-path.json"
FLOAT_GRAPH = "float.onnx"
INT8_GRAPH = "int8.onnx"

_Pixels = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    """What the predictor knows of a network. The first three are the `Detector`'s attributes."""

    size_divisor: _Pixels
    nms_iou: Share | None
    vote_iou: Share | None
    multiplications: float
    """For each input pixel."""
    values: Annotated[float, msgspec.Meta(ge=1e-3)]
    """For each input pixel, in the largest map: this decides how large a frame fits in memory."""


class Gate(msgspec.Struct, frozen=True, kw_only=True):
    """A tiny network that tells which cells of a frame may hold objects."""

    graph: bytes
    """ONNX, from the shrunken frame as uint8 (batch, height, width, bands) to (batch, rows, columns) scores."""
    shrink: _Pixels
    cell: _Pixels
    """The side of a cell, in pixels before shrinking."""
    threshold: float
    """Cells that score no more than this are background."""

    def __post_init__(self) -> None:
        if self.cell % self.shrink:
            raise ValueError("a cell must be whole pixels after shrinking")


class FastPath(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    traits: Traits
    int8_is_exact: bool = False
    """Whether int8 scored as well as float on validation data."""
    gate: Gate | None = None
    """None where skipping was not shown to be both safe and faster."""
    notes: tuple[str, ...] = ()
    """What training measured and decided, in words for the user."""
