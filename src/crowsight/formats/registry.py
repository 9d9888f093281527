"""The label formats. A new one is a package here and a line in `FORMATS`."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from crowsight.core.dataset import Dataset
    from crowsight.formats.tree import Tree


class Reader(Protocol):
    def find(self, tree: "Tree") -> list[str]:
        """The label files of this format. Must be quick, as every format is asked."""

    def read(self, tree: "Tree", files: list[str]) -> "Dataset": ...


@dataclass(frozen=True)
class Format:
    """Modules are named, not imported, so that listing the formats costs nothing."""

    reader_module: str
    writer_module: str | None = None
    outranks: tuple[str, ...] = ()
    """Formats that a folder of this one also looks like."""

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"crowsight.formats.{self.reader_module}"))


FORMATS = {
    "coco": Format("coco.read"),
    "voc": Format("voc.read"),
}
