"""What came of one image."""

from dataclasses import dataclass, field
from pathlib import Path

from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.images.capture import Capture


@dataclass(frozen=True)
class Prediction:
    """The result for a photo, a raster, an array or one frame of a video."""

    file_name: str
    """Relative to its source; for an image in memory, its place in the stream."""
    path: Path | None = None
    found: Boxes | None = None
    """None when the image could not be read."""
    width: int = 0
    height: int = 0
    capture: Capture = field(default_factory=Capture)
    frame: int | None = None
    """In a video, counted from 0."""
    seconds: float | None = None
    """Since the video's first frame."""
    error: str | None = None

    @property
    def boxes(self) -> Boxes:
        """The objects. For an image that could not be read this raises, so that it never passes for an empty one."""
        if self.found is None:
            raise CrowsightError(self.error)
        return self.found
