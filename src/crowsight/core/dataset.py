"""Frames and their boxes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from crowsight.core.boxes import ANY_CLASS, Boxes
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import expand_ranges

if TYPE_CHECKING:
    from shapely import Geometry


@dataclass(frozen=True, slots=True)
class Frame:
    """One image, or one block of a raster."""

    file_name: str
    """As the labels name it, with forward slashes."""
    path: Path | None = None
    """Where the pixels are; None for labels that came without their image."""
    width: int = 0
    """Of the upright image; 0 when unknown."""
    height: int = 0
    split: str = ""
    """`train`, `val`, `test` or another name; empty when the dataset has no splits."""
    id: int | str | None = None
    """The image id in the label file, where the format has one."""
    meta: Mapping[str, Any] = field(default_factory=dict)
    """What else the labels say of the image, such as `altitude` or `video`."""
    origin: tuple[int, int] | None = None
    """For a block of a raster, its left and top in the raster. Its boxes are relative to the block."""
    label_file: Path | None = None
    """The file that holds its labels. The boxes' `row` column counts from 1 in that file."""
    zoom: tuple[float, float] = (1, 1)
    """For a block, the factors in x and y by which its raster is resampled. Origin, size and boxes follow them."""
    labelled_area: "Geometry | None" = None
    """Where only a part was labelled, that part in pixels. The rest is neither taught nor scored."""

    def __post_init__(self) -> None:
        if isinstance(self.path, str):
            object.__setattr__(self, "path", Path(self.path))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Frames with their labels, or with a detector's results.

    All boxes live in one `Boxes`, sorted by frame, so that work on a million of them is a few array operations.
    """

    frames: Sequence[Frame]
    boxes: Boxes
    frame_index: np.ndarray
    """For each box, the index of its frame."""
    category_ids: Sequence[int | str] = ()
    """For each class, its id in the label file; by default 1, 2, 3 and so on."""
    format: str = ""
    source: Path | None = None
    notes: Sequence[str] = ()
    """What the reader left out or assumed, in words for the user."""
    version: str = ""
    """Of the format, where it changes the scoring: DOTA's `1.0`, `1.5` or `2.0`."""

    def __post_init__(self) -> None:
        boxes, frame_index = self.boxes, np.asarray(self.frame_index, np.int64)
        if len(frame_index) != len(boxes) or ((frame_index < 0) | (frame_index >= len(self.frames))).any():
            raise CrowsightError(f"Each of the {len(boxes)} boxes needs the index of one of {len(self.frames)} frames.")
        unnamed = (boxes.labels >= len(boxes.names)) | (boxes.labels < np.where(boxes.is_object, 0, ANY_CLASS))
        if unnamed.any():
            raise CrowsightError(f"Label {boxes.labels[unnamed][0]} has no name among {list(boxes.names)}.")
        if (np.diff(frame_index) < 0).any():
            order = np.argsort(frame_index, kind="stable")
            boxes, frame_index = boxes[order], frame_index[order]
        object.__setattr__(self, "frames", tuple(self.frames))
        object.__setattr__(self, "boxes", boxes)
        object.__setattr__(self, "frame_index", frame_index)
        object.__setattr__(self, "category_ids", tuple(self.category_ids or range(1, len(boxes.names) + 1)))

    @classmethod
    def from_frames(
        cls, labelled: Iterable[tuple[Frame, Boxes]], names: Sequence[str] | None = None, **fields: Any
    ) -> Self:
        """Build a dataset from labels in memory."""
        pairs = list(labelled)
        boxes = [frame_boxes for _, frame_boxes in pairs]
        if names is None and len({part.names for part in boxes if part.names}) > 1:
            raise CrowsightError("The frames' boxes have different class names. Give all of them the same list.")
        names = next((part.names for part in boxes if part.names), ()) if names is None else names
        frame_index = np.repeat(np.arange(len(pairs)), [len(part) for part in boxes])
        return cls([frame for frame, _ in pairs], Boxes.concatenate(boxes, names), frame_index, **fields)

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[tuple[Frame, Boxes]]:
        return ((frame, self.boxes_of(index)) for index, frame in enumerate(self.frames))

    def __repr__(self) -> str:
        return f"Dataset({len(self)} frames, {len(self.boxes)} boxes, names={self.names}, splits={self.splits})"

    @property
    def names(self) -> tuple[str, ...]:
        return self.boxes.names

    @cached_property
    def splits(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(frame.split for frame in self.frames if frame.split))

    @cached_property
    def offsets(self) -> np.ndarray:
        """Frame `i` owns the boxes from `offsets[i]` up to `offsets[i + 1]`."""
        return np.searchsorted(self.frame_index, np.arange(len(self) + 1))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each frame's width and height, shape (frames, 2)."""
        return np.array([(frame.width, frame.height) for frame in self.frames], np.int64).reshape(-1, 2)

    @property
    def is_partly_labelled(self) -> bool:
        return any(frame.labelled_area is not None for frame in self.frames)

    def boxes_of(self, index: int) -> Boxes:
        return self.boxes[self.offsets[index] : self.offsets[index + 1]]

    def select(self, frames: Sequence[int] | np.ndarray) -> Self:
        """The frames with these indices, in this order."""
        indices = np.asarray(frames, np.int64)
        frame_index, rows = expand_ranges(self.offsets[indices], np.diff(self.offsets)[indices])
        return replace(self, frames=[self.frames[i] for i in indices], boxes=self.boxes[rows], frame_index=frame_index)

    def with_frames(self, labelled: Iterable[tuple[Frame, Boxes]]) -> Self:
        """The same classes and source, with other frames and boxes."""
        other = self.from_frames(labelled, self.names)
        return replace(self, frames=other.frames, boxes=other.boxes, frame_index=other.frame_index)

    def select_boxes(self, rows: np.ndarray) -> Self:
        """Every frame, with only these boxes."""
        return replace(self, boxes=self.boxes[rows], frame_index=self.frame_index[rows])

    def split(self, name: str) -> Self:
        if name not in self.splits:
            found = f"Its splits are: {', '.join(self.splits)}." if self.splits else "It has no splits."
            raise CrowsightError(f"{self.source or 'The dataset'} has no split {name!r}. {found}")
        return self.select([index for index, frame in enumerate(self.frames) if frame.split == name])
