"""Where a prediction job's results go."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from posixpath import commonpath

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.files import check_free
from crowsight.formats.gis.drivers import MAP_FORMATS, SHAPEFILE_PARTS
from crowsight.formats.results.cvat import write_cvat
from crowsight.formats.results.label_studio import write_tasks
from crowsight.formats.results.registry import RESULT_FORMATS, choose_format, write_results
from crowsight.formats.results.text import image_name, name_clash
from crowsight.formats.splits import split_named
from crowsight.inference.jobs.sources import Input

_FOR_CORRECTING = {"cvat": write_cvat, "label-studio": write_tasks}
_FORMATS = (*RESULT_FORMATS, *MAP_FORMATS, *_FOR_CORRECTING)
_WITH_VIDEO = ("coco", "csv")


@dataclass(frozen=True)
class Outputs:
    out: Path
    format: str | None = None
    """By default, the one that the suffix of `out` implies."""
    summary: Path | None = None
    draw: Path | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        suffix = self.out.suffix.lower()[1:]
        if self.format is None and suffix not in ("json", "csv", *MAP_FORMATS):
            raise CrowsightError(
                f"The name {self.out} implies no format. End it in .json, .csv, .gpkg, .geojson or .shp, "
                f"or pass --format: {', '.join(_FORMATS)}. Pictures and videos go to --draw."
            )
        format = self.format or (suffix if suffix in MAP_FORMATS else choose_format(self.out, None))
        check_choice("format", format, _FORMATS)
        if format != suffix and {format, suffix} & MAP_FORMATS.keys():
            raise CrowsightError(f"The name {self.out} does not fit the format {format}.")
        if format in RESULT_FORMATS:
            choose_format(self.out, format)
        object.__setattr__(self, "format", format)

    @property
    def is_map(self) -> bool:
        return self.format in MAP_FORMATS

    def check(self, inputs: Sequence[Input], others: Iterable[Path | None]) -> None:
        """Refuse, before any work, whatever would stop the results from being written."""
        self._check_paths(inputs, list(others))
        if self.format not in _WITH_VIDEO and (video := next((each for each in inputs if each.is_video), None)):
            raise CrowsightError(f"The format {self.format} cannot hold the frames of {video.name}. Use coco or csv.")
        if self.is_map:
            from crowsight.formats.gis.write import check_placed

            for each in inputs:
                check_placed(each.path)
        elif self.format in RESULT_FORMATS and self.format not in _WITH_VIDEO:
            first: dict[str, Input] = {}
            for each in inputs:
                if first.setdefault(image_name(Frame(each.name)), each) is not each:
                    raise name_clash(Frame(each.name))

    def write(
        self,
        results: Iterator[tuple[Frame, Boxes]],
        names: Sequence[str],
        ids: Sequence[int | str],
        inputs: Sequence[Input],
    ) -> None:
        if self.is_map:
            from crowsight.formats.gis.write import write_layer

            write_layer(self.out, results)
        elif self.format in _FOR_CORRECTING:
            _FOR_CORRECTING[self.format](self.out, results, names)
        elif self.format in _WITH_VIDEO:
            meta = ("frame", "seconds") if any(each.is_video for each in inputs) else ()
            write_results(self.out, results, names, ids, self.format, meta)
        else:
            # A benchmark's server takes one split, and knows its images without that split's folder.
            shared = commonpath([each.name.lstrip("/").rpartition("/")[0] for each in inputs])
            prefix = f"{shared}/" if split_named(shared) else ""
            results = ((replace(frame, file_name=frame.file_name.removeprefix(prefix)), b) for frame, b in results)
            write_results(self.out, results, names, ids, self.format)

    def _check_paths(self, inputs: Sequence[Input], others: Sequence[Path | None]) -> None:
        is_file = self.is_map or self.format in _WITH_VIDEO
        paths = {self.out: is_file} | ({self.summary: True} if self.summary else {})
        if self.format == "shp":
            paths |= dict.fromkeys(map(self.out.with_suffix, SHAPEFILE_PARTS), True)
        for path, file in paths.items():
            if path.exists():
                if path.is_dir() == file:
                    raise CrowsightError(
                        f"{path} exists, and is not a {'file' if file else 'folder'}. Choose another name."
                    )
                check_free(path, self.overwrite, chain(others, (each.path for each in inputs)))
            path.parent.mkdir(parents=True, exist_ok=True)
        for other in filter(None, (self.summary, self.draw)):
            if other.resolve().is_relative_to(self.out.resolve()):
                raise CrowsightError(f"Writing {self.out} would replace {other}. Keep the outputs apart.")
