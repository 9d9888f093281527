"""Every format of results, and the way in and out of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.files import atomic_file, atomic_folder
from crowsight.formats.gis.drivers import MAP_FORMATS
from crowsight.formats.results import coco, table, visdrone, yolo
from crowsight.formats.results.class_files import DOTA, VOC
from crowsight.formats.results.join import join
from crowsight.formats.results.rows import Parsed, Stream
from crowsight.formats.results.text import text_files
from crowsight.formats.tables import read_rows


@dataclass(frozen=True)
class ResultFormat:
    read: Callable[[Path, Dataset], Parsed]
    write: Callable[[Path, Stream], None]
    suffix: str = ""
    """Of its one file; empty for a folder of text files."""


RESULT_FORMATS = {
    "coco": ResultFormat(coco.read, coco.write, ".json"),
    "csv": ResultFormat(table.read, table.write, ".csv"),
    "visdrone": ResultFormat(visdrone.read, visdrone.write),
    "dota": ResultFormat(DOTA.read, DOTA.write),
    "voc": ResultFormat(VOC.read, VOC.write),
    "yolo": ResultFormat(yolo.read, yolo.write),
}
_BY_SUFFIX = {each.suffix: name for name, each in RESULT_FORMATS.items() if each.suffix}


def choose_format(out: Path, format: str | None) -> str:
    """The named format, or the one that the output's suffix implies."""
    implied = _BY_SUFFIX.get(out.suffix.lower())
    if (name := format or implied) is None:
        raise CrowsightError(f"{out} ends in neither .json nor .csv. Pass --format: {', '.join(RESULT_FORMATS)}.")
    check_choice("result format", name, RESULT_FORMATS)
    if implied not in (None, name):
        wanted = f"ending in {suffix}" if (suffix := RESULT_FORMATS[name].suffix) else "for a folder"
        raise CrowsightError(f"{out} is named like {implied} results, but the format is {name}. Give a name {wanted}.")
    return name


def write_results(
    out: Path,
    results: Iterable[tuple[Frame, Boxes]],
    names: Sequence[str],
    category_ids: Sequence[int | str] = (),
    format: str | None = None,
    meta: Sequence[str] = (),
) -> None:
    """Write each frame's boxes as they arrive. `out` appears, or is replaced, only when all are written."""
    chosen = RESULT_FORMATS[choose_format(out, format)]
    with (atomic_file if chosen.suffix else atomic_folder)(out) as scratch:
        chosen.write(scratch, Stream(results, names, category_ids or range(1, len(names) + 1), meta))


def read_results(path: Path, truth: Dataset, other_frames: Sequence[Frame] = ()) -> Dataset:
    """Results in any format, with the frames and class names of `truth`. Rows for `other_frames` are left out."""
    if path.suffix.lower()[1:] in MAP_FORMATS and path.is_file():
        from crowsight.formats.gis.detections import read_detections

        return join(path, read_detections(path, truth, other_frames), truth, other_frames)
    return join(path, RESULT_FORMATS[_recognise(path)].read(path, truth), truth, other_frames)


def is_results(path: Path) -> bool:
    """Whether the path is for results, and not for a model."""
    if path.is_dir():
        return not any(path.glob("*.safetensors")) and any(text_files(path))
    return path.suffix.lower() in (*_BY_SUFFIX, ".txt") or path.suffix.lower()[1:] in MAP_FORMATS


def not_results(path: Path) -> CrowsightError:
    found = "holds no results" if path.exists() else "does not exist"
    return CrowsightError(
        f"{path} {found}. Give a .json or .csv file of results, a map layer, or a folder of .txt files."
    )


def _recognise(path: Path) -> str:
    if not path.exists() or not is_results(path):
        raise not_results(path)
    if path.is_file() and path.suffix.lower() in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix.lower()]
    files = [file for file, _ in text_files(path)]
    if oriented := next((file for file in files if file.name.startswith("Task1_")), None):
        raise CrowsightError(f"{oriented} holds oriented boxes. Give DOTA's Task 2 results, which are horizontal.")
    for name, layout in (("dota", DOTA), ("voc", VOC)):
        if any(map(layout.class_of, files)):
            return name
    fields = next((fields for file in files for _, fields in read_rows(file) if len(fields) > 4), [])
    # Only VisDrone's rows have eight numbers; a class's name may have three words.
    return "visdrone" if len(fields) == 8 and not fields[1][:1].isalpha() else "yolo"
