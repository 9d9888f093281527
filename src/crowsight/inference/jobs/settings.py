"""What a prediction job is told, besides its model and sources."""

import re
from dataclasses import dataclass

from crowsight.core.card import ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.settings import check_settings, setting
from crowsight.inference.settings import score_threshold


@dataclass(frozen=True, kw_only=True)
class RasterSettings:
    area: str | None = setting(None, "Search rasters only inside the polygons of this layer.", metavar="FILE")
    bands: str | None = setting(None, "The raster's bands that stand for the model's, such as 3,2,1.", metavar="LIST")
    metres_per_pixel: float | None = setting(
        None, "The raster's ground resolution, where its own is missing or wrong.", between=(1e-6, 1e6), metavar="F"
    )

    def __post_init__(self) -> None:
        check_settings(self)


def choose_threshold(card: ModelCard, min_score: float | None, recall: float | None) -> float:
    """The given score, or the highest one that found this share of the validation objects, or the model's own."""
    if min_score is not None and recall is not None:
        raise CrowsightError("Give --min-score or --recall, not both.")
    if recall is None:
        return score_threshold(card, min_score)
    if not 0 <= recall <= 1:
        raise CrowsightError(f"--recall is {recall}; it must be between 0 and 1.")
    if not card.recall_curve:
        raise CrowsightError("This model holds no results on validation data, which --recall needs. Use --min-score.")
    thresholds = [threshold for reached, threshold in card.recall_curve if reached >= recall - 1e-9]
    if not thresholds:
        best = int(max(card.recall_curve)[0] * 1000) / 1000
        raise CrowsightError(
            f"--recall is {recall:g}, but at any threshold the model found at most {best:g} of its validation objects. "
            f"Ask for {best:g} or less, or train it further."
        )
    return max(thresholds)


def parse_shard(text: str | None) -> tuple[int, int]:
    """Which part, from 0, of how many. `0/4` is `4/4`, so a scheduler may count from 0 or from 1."""
    match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", (text or "1/1").strip())
    if not match or int(match[1]) > int(match[2]):
        raise CrowsightError(f"--shard is {text!r}; expected I/N with I from 1 to N, such as 2/4.")
    return (int(match[1]) - 1) % int(match[2]), int(match[2])
