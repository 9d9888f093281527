"""What training stores beside the weights so that a model runs fast, and without torch. See docs/speed.md."""

import msgspec

from crowsight.core.card import FORMAT_VERSION

RECORD = "fast-path.json"
FLOAT_GRAPH = "float.onnx"
INT8_GRAPH = "int8.onnx"


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    """What the predictor knows of a network. The first three are the `Detector`'s attributes."""

    size_divisor: int
    nms_iou: float | None
    vote_iou: float | None
    multiplications: float
    """For each input pixel."""
    values: float
    """For each input pixel, in the largest map: this decides how large a frame fits in memory."""


class Gate(msgspec.Struct, frozen=True, kw_only=True):
    """A tiny network that tells which cells of a frame may hold objects."""

    graph: bytes
    """ONNX, from the shrunken frame as uint8 (batch, height, width, bands) to (batch, rows, columns) scores."""
    shrink: int
    cell: int
    """The side of a cell, in pixels before shrinking."""
    threshold: float
    """Cells that score no more than this are background."""


class FastPath(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    traits: Traits
    int8_is_exact: bool = False
    """Whether int8 scored as well as float on validation data."""
    gate: Gate | None = None
    """None where skipping was not shown to be both safe and faster."""
    notes: tuple[str, ...] = ()
    """What training measured and decided, in words for the user."""
