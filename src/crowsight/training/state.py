"""Where a run stands: with the learner's tensors, all that an exact resume needs."""

from typing import Annotated

import msgspec

from crowsight.core.card import FORMAT_VERSION, ModelCard

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class State(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    card: ModelCard
    epoch: _Count = 0
    """Completed epochs."""
    batches: _Count = 0
    """Batches that each rank has done in this epoch."""
    steps: _Count = 0
    pixels: _Count = 0
    seconds: float = 0.0
    """Spent by the command, over all its starts."""
    training_seconds: float = 0.0
    waiting_seconds: float = 0.0
    """The part of `training_seconds` spent waiting for data."""
    progress: float = 0.0
    """The share of the budget that is used. Training ends at 1."""
    loss_sums: dict[str, float] = {}
    """Over this epoch's batches."""
    validation_frames: _Count = 0
    validation_seconds: float = 0.0
    pixels_at_validation: int = 0
    best_ap: float = -1.0
    best_loss: float | None = None
    epochs_without_gain: int = 0
    plateaus: int = 0
    hard_tiles: list[list[int]] = []
    """Frame, x1, y1, x2, y2 of the background tiles that were fed back."""
    history: list[dict[str, float]] = []
    """The rows of metrics.csv."""

    @property
    def speed(self) -> float:
        """Pixels a second, once the data is there."""
        return self.pixels / max(self.training_seconds - self.waiting_seconds, 1e-6)
