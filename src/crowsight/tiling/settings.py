"""How frames are cut into training samples."""

from dataclasses import dataclass

from crowsight.core.card import Resize
from crowsight.core.settings import check_settings, setting
from crowsight.tiling.grid import parse_grid

STRATEGIES = ("crow", "frames", "tiles", "random-crop")


@dataclass(frozen=True, kw_only=True)
class TilingSettings:
    strategy: str = setting("crow", "Which samples to train on.", choices=STRATEGIES)
    tile_size: int = setting(512, "Side of a tile in pixels (CroW's α).", between=(32, 16384), metavar="N")
    overlap: float = setting(0.25, "Least overlap of neighbouring tiles (β).", between=(0, 0.9), metavar="F")
    frame_scale: float = setting(
        1.0, "Scale of the whole-frame sample (γ); 0 leaves it out.", between=(0, 1), metavar="F"
    )
    max_side: int | None = setting(None, "Shrink frames to this longest side first.", between=(32, 1e6), metavar="N")
    scale: float = setting(1.0, "Scale every frame by this factor first.", between=(0.01, 4), metavar="F")
    letterbox: bool = setting(False, "Fit every frame to a square of --max-side, enlarging small ones.")
    min_visibility: float = setting(
        0.5, "A cut box with less than this share left becomes an ignore region.", between=(0, 1), metavar="F"
    )
    grid: str | None = setting(None, "Cut this many columns and rows instead of tiles of one size.", metavar="CxR")

    def __post_init__(self) -> None:
        check_settings(self)
        if self.grid:
            parse_grid(self.grid)

    @property
    def resize(self) -> Resize:
        return Resize(self.max_side, self.letterbox, self.scale)


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    """How tiles are written to disk."""

    image_format: str = setting(
        "auto", "auto cuts JPEGs into JPEGs, and all else into PNGs.", choices=("auto", "jpg", "png")
    )
    quality: int = setting(95, "JPEG quality.", between=(1, 100), metavar="N")
    bands: str | None = setting(None, "The bands to write as red, green and blue: 4,3,2.", metavar="R,G,B")

    def __post_init__(self) -> None:
        check_settings(self)
