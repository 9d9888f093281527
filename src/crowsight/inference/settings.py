"""How a model is run."""

from dataclasses import dataclass

from crowsight.core.card import ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.settings import check_settings, setting
from crowsight.tiling.grid import parse_grid


@dataclass(frozen=True, kw_only=True)
class InferenceSettings:
    max_side: int | None = setting(
        None, "Shrink frames to this longest side, not to the model's own.", between=(32, 1e6), metavar="N"
    )
    tiled: bool = setting(False, "Detect in overlapping tiles and the whole frame, and merge the results.")
    tile_size: int = setting(512, "Side of a tile; implies --tiled.", between=(32, 16384), metavar="N")
    overlap: float = setting(0.25, "Least overlap of tiles; implies --tiled.", between=(0, 0.9), metavar="F")
    grid: str | None = setting(None, "Like --tiled, with this many columns and rows of tiles.", metavar="CxR")
    skip: bool = setting(True, "Skip plain background, where training found that this loses nothing.")
    precision: str = setting(
        "auto", "auto is int8 where training found it exact, and half on a GPU.", choices=("auto", "float", "int8")
    )
    device: str = setting(
        "auto", "cpu, cuda, cuda:N or mps; auto takes a GPU only for a heavy model.", metavar="DEVICE"
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if self.grid:
            parse_grid(self.grid)


def score_threshold(card: ModelCard, min_score: float | None) -> float:
    """The user's threshold, or else the model's."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise CrowsightError(f"--min-score is {min_score}; it must be between 0 and 1.")
    return card.score_threshold if min_score is None else min_score
