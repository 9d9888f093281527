"""The label formats. A new one is a module here and a line in `FORMATS`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from crowsight.core.dataset import Dataset
    from crowsight.formats.tree import Tree


class Reader(Protocol):
    def find(self, tree: "Tree") -> list[str]:
        """The label files of this format. Must be quick, as every format is asked."""

    def read(self, tree: "Tree", files: list[str]) -> "Dataset": ...


class Writer(Protocol):
    IMAGE_FOLDER: str
    """Where a split's images go. `{split}` may be empty; `{split_or_images}` never is."""
    KEEPS_SUBFOLDERS: bool
    HOLDS: frozenset[str]
    """What it can store besides boxes and classes; see `losses`."""

    def write(self, dataset: "Dataset", folder: Path) -> list[str]:
        """Write the labels. Returns notes on what had to be changed or left out."""


@dataclass(frozen=True)
class Format:
    """Modules are named, not imported, so that listing the formats costs nothing."""

    suffix: str
    """Of its label files."""
    reader_module: str
    writer_module: str | None = None
    outranks: tuple[str, ...] = ()
    """Formats that a folder of this one also looks like."""

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"crowsight.formats.{self.reader_module}"))

    @property
    def writer(self) -> Writer:
        return cast(Writer, import_module(f"crowsight.formats.{self.writer_module}"))


FORMATS = {
    "coco": Format(".json", "coco.read", "coco.write"),
    "yolo": Format(".txt", "yolo.read", "yolo.write"),
    "voc": Format(".xml", "voc.read", "voc.write"),
    "visdrone": Format(".txt", "visdrone", "visdrone"),
    "dota": Format(".txt", "dota", "dota"),
    "csv": Format(".csv", "corners_csv", "corners_csv"),
    "yolo-csv": Format(".csv", "yolo.lists", outranks=("yolo",)),
    "cvat": Format(".xml", "cvat"),
    "label-studio": Format(".json", "label_studio"),
    "labelme": Format(".json", "labelme"),
    "gis": Format(".gpkg", "gis.read"),
}
WRITABLE = tuple(name for name, format in FORMATS.items() if format.writer_module)
