"""What a model file says about its network. Reading it needs no torch."""

import operator
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from crowsight.core.errors import CrowsightError

FORMAT_VERSION = 1
MAX_INPUT_SIDE = 16_384
"""Of a network with a fixed input."""

Share = Annotated[float, Meta(ge=0, le=1)]
_InputSide = Annotated[int, Meta(ge=1, le=MAX_INPUT_SIDE)]
_Value = Annotated[float, Meta(ge=-3.4e38, le=3.4e38)]


class Bands(msgspec.Struct, frozen=True):
    """How an image's values become the 8-bit channels that the network sees. The default is an 8-bit RGB photo."""

    order: tuple[int, ...] = (1, 2, 3)
    """The source bands, counted from 1."""
    low: tuple[_Value, ...] = ()
    """For each channel, the source value that becomes 0. Empty for 8-bit sources, which pass unchanged."""
    high: tuple[_Value, ...] = ()
    """For each channel, the source value that becomes 255."""
    count: Annotated[int, Meta(le=65_535)] = 3
    """How many bands the source has, besides alpha."""


class Resize(msgspec.Struct, frozen=True):
    """The scale that a model was trained at. The default leaves frames as they are."""

    max_side: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """A frame with a longer side is shrunk to this."""
    letterbox: bool = False
    """Also enlarge smaller frames to `max_side`, and pad to a square."""
    scale: Annotated[float, Meta(ge=0.01, le=4)] = 1.0
    """A factor on every frame, applied before `max_side`."""
    stretch: tuple[_InputSide, _InputSide] | None = None
    """Darknet's rule, in place of the others: every frame is stretched bilinearly to this width and height."""

    def __post_init__(self) -> None:
        if self.letterbox and (self.max_side or 0) > MAX_INPUT_SIDE:
            raise CrowsightError(f"A letterbox of {self.max_side:,} px is over the limit of {MAX_INPUT_SIDE:,}.")

    def with_max_side(self, max_side: int | None) -> "Resize":
        """The rule under a user's `--max-side`, if there is one."""
        return Resize(max_side, self.letterbox, self.scale) if max_side else self

    def factor(self, width: int, height: int) -> float:
        """How much a frame of this size is scaled."""
        if self.max_side is None:
            return self.scale
        fit = self.max_side / max(width, height, 1)
        return fit if self.letterbox else min(fit, self.scale)


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    """Everything besides the weights that it takes to rebuild and use a model."""

    format_version: int = FORMAT_VERSION
    architecture: str
    options: dict[str, Any] = {}
    """The architecture's own settings, such as anchors."""
    names: Annotated[tuple[str, ...], Meta(min_length=1)]
    category_ids: tuple[int | str, ...] = ()
    bands: Bands = Bands()
    resize: Resize = Resize()
    metres_per_pixel: Annotated[float, Meta(gt=0)] | None = None
    """Of the training images, before `resize`."""
    score_threshold: Share = 0.25
    """The threshold with the best F1 on validation data."""
    recall_curve: tuple[tuple[Share, Share], ...] = ()
    """Pairs of a recall on validation data and the highest threshold that reached it."""
    recipe: dict[str, Any] = {}
    """The training settings."""

    def __post_init__(self) -> None:
        order, low, high, count = msgspec.structs.astuple(self.bands)
        if not (order and 1 <= min(order) <= max(order) <= count):
            raise ValueError(f"the bands {order} are not among the {count} of an image")
        if (low or high) and not (len(low) == len(high) == len(order) and all(map(operator.lt, low, high))):
            raise ValueError("each band needs a low value below its high one")
        if self.category_ids and len(self.category_ids) != len(self.names):
            raise ValueError(f"there are {len(self.names)} names, but {len(self.category_ids)} category ids")
