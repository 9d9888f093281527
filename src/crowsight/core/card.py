"""What a model file says about its network. Reading it needs no torch."""

from typing import Any

import msgspec

FORMAT_VERSION = 1


class Bands(msgspec.Struct, frozen=True):
    """How an image's values become the 8-bit channels that the network sees. The default is an 8-bit RGB photo."""

    order: tuple[int, ...] = (1, 2, 3)
    """The source bands, counted from 1."""
    low: tuple[float, ...] = ()
    """For each channel, the source value that becomes 0. Empty for 8-bit sources, which pass unchanged."""
    high: tuple[float, ...] = ()
    """For each channel, the source value that becomes 255."""
    count: int = 3
    """How many bands the source has, besides alpha."""


class Resize(msgspec.Struct, frozen=True):
    """The scale that a model was trained at. The default leaves frames as they are."""

    max_side: int | None = None
    """A frame with a longer side is shrunk to this."""
    letterbox: bool = False
    """Also enlarge smaller frames to `max_side`, and pad to a square."""
    scale: float = 1.0
    """A factor on every frame, applied before `max_side`."""
    stretch: tuple[int, int] | None = None
    """Darknet's rule, in place of the others: every frame is stretched bilinearly to this width and height."""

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
    names: tuple[str, ...]
    category_ids: tuple[int | str, ...] = ()
    bands: Bands = Bands()
    resize: Resize = Resize()
    metres_per_pixel: float | None = None
    """Of the training images, before `resize`."""
    score_threshold: float = 0.25
    """The threshold with the best F1 on validation data."""
    recall_curve: tuple[tuple[float, float], ...] = ()
    """Pairs of a recall on validation data and the highest threshold that reached it."""
    recipe: dict[str, Any] = {}
    """The training settings."""
