"""Score one detector, or compare several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from crowsight.api.datasets import Data, open_dataset
from crowsight.api.scored_split import held_out_parts, scored_frames
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.files import check_report
from crowsight.core.model_file import MODEL_FILE
from crowsight.core.progress import log, track
from crowsight.core.threads import map_ahead
from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.align import align, check_classes
from crowsight.evaluation.bands import check_columns
from crowsight.evaluation.comparison import Comparison
from crowsight.evaluation.doubts import doubts
from crowsight.evaluation.matching import Matching
from crowsight.evaluation.protocols import choose_cap, choose_protocol
from crowsight.formats.assemble import require_pixels
from crowsight.formats.results.registry import is_results, read_results
from crowsight.images.read import frame_path, verify_image

if TYPE_CHECKING:
    from crowsight.inference.model import Model

Source: TypeAlias = "Model | Dataset | str | Path"
"""A model, results in memory, or the path of either."""


def evaluate(
    dataset: Data,
    detector: Source,
    *,
    split: str | None = None,
    protocol: str | None = None,
    max_detections: int | None = None,
    threshold: float | None = None,
    by: str | Sequence[str] = (),
    report: str | Path | None = None,
    overwrite: bool = False,
    **inference: Any,
) -> Evaluation:
    """Score a model, or any detector's results, against a dataset's labels.

    `split` defaults to `val`, and `protocol` to the one of the dataset's format. A `max_detections` of 0 lifts the
    cap. `threshold` is the score at which objects are counted, `by` names columns to group the scores by, and
    `report` is an HTML file to write. Other keywords go to `load_model`.
    """
    task = _Task.of(
        dataset, [detector], split, protocol, max_detections, threshold, [by] if isinstance(by, str) else by
    )
    check_report(report, overwrite, [task.truth.source, detector])
    (evaluation,) = task.run({_name(detector): detector}, inference)
    if report:
        from crowsight.reports.evaluation_page import write_evaluation

        write_evaluation(Path(report), evaluation)
    return evaluation


def compare(
    dataset: Data,
    detectors: Sequence[Source] | Mapping[str, Source],
    *,
    split: str | None = None,
    protocol: str | None = None,
    max_detections: int | None = None,
    resamples: int = 1000,
    seed: int = 0,
    report: str | Path | None = None,
    overwrite: bool = False,
    **inference: Any,
) -> Comparison:
    """Score several models or results, in a list or by name, and test whether their differences are real."""
    if isinstance(detectors, str | Path) or len(detectors) < 2:
        raise CrowsightError("A comparison needs at least two models or results. To score one, use eval.")
    if resamples < 100 or seed < 0:
        raise CrowsightError(f"--resamples must be at least 100 and --seed at least 0; found {resamples} and {seed}.")
    named = detectors if isinstance(detectors, Mapping) else _named(detectors)
    task = _Task.of(dataset, named.values(), split, protocol, max_detections)
    check_report(report, overwrite, [task.truth.source, *named.values()])
    comparison = Comparison(task.run(named, inference), resamples, seed)
    if report:
        from crowsight.reports.comparison_page import write_comparison

        write_comparison(Path(report), comparison)
    return comparison


@dataclass(frozen=True)
class _Task:
    truth: Dataset
    other_frames: Sequence[Frame]
    protocol: str
    max_detections: int | None
    threshold: float | None
    columns: Sequence[str]

    @classmethod
    def of(
        cls,
        data: Data,
        detectors: Iterable[Source],
        split: str | None,
        protocol: str | None,
        max_detections: int | None,
        threshold: float | None = None,
        columns: Sequence[str] = (),
    ) -> "_Task":
        dataset = open_dataset(data)
        dataset, is_scored = held_out_parts(dataset, split, detectors) or (
            dataset,
            scored_frames(dataset, split, detectors),
        )
        truth = dataset if is_scored.all() else dataset.select(np.flatnonzero(is_scored))
        require_pixels(truth)
        if not truth.boxes.is_object.any():
            where = f" in {', '.join(truth.splits)}" if truth.splits else ""
            raise CrowsightError(f"{truth.source or 'The dataset'} has no labelled objects{where} to score against.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise CrowsightError(f"--threshold is {threshold}; it must be between 0 and 1.")
        chosen = choose_protocol(truth, protocol)
        choose_cap(truth, chosen, max_detections)
        check_columns(truth, columns)
        other_frames = list(compress(dataset.frames, ~is_scored))
        return cls(truth, other_frames, chosen.name, max_detections, threshold, columns)

    def run(self, sources: Mapping[str, Source], inference: Mapping[str, Any]) -> list[Evaluation]:
        """Everything is opened and checked before the first model runs."""
        opened = {name: self._open(name, source, inference) for name, source in sources.items()}
        if not all(isinstance(each, Evaluation) for each in opened.values()):
            paths = [frame_path(frame) for frame in self.truth.frames]
            list(track(map_ahead(verify_image, dict.fromkeys(paths)), "Checking images", len(set(paths))))
        elif unused := [name for name in inference if name != "device"]:
            flag = unused[0].replace("_", "-")
            raise CrowsightError(f"The setting {flag!r} is for running a model, but only results were given.")
        evaluations = [each if isinstance(each, Evaluation) else self._run(name, each) for name, each in opened.items()]
        for note in (note for evaluation in evaluations for note in evaluation.notes):
            log.warning("%s", note)
        return evaluations

    def _open(self, name: str, source: Source, inference: Mapping[str, Any]) -> "Model | Evaluation":
        if isinstance(source, str | Path):
            path = Path(source).expanduser()
            if is_results(path):
                matching = self._match(found := read_results(path, self.truth, self.other_frames))
                return Evaluation(name, matching, self.threshold, self.columns, [*found.notes, *doubts(matching)])
            from crowsight.inference.load import load_model

            source = load_model(path, **inference)
        elif inference and not isinstance(source, Dataset):
            raise CrowsightError(f"The model is already loaded. Give {', '.join(inference)} to load_model instead.")
        notes = check_classes(name, source.names, self.truth)
        if not isinstance(source, Dataset):
            return source
        if not (np.isfinite(source.boxes.xyxy).all() and np.isfinite(source.boxes.scores).all()):
            raise CrowsightError(f"{name} holds NaN or infinite boxes or scores. Check the detector.")
        matching = self._match(align(name, source, self.truth, self.other_frames))
        return Evaluation(name, matching, self.threshold, self.columns, notes)

    def _run(self, name: str, model: "Model") -> Evaluation:
        from crowsight.inference.slot_counts import count_slots

        log.info("Running %s.", model.description)
        notes = check_classes(name, model.names, self.truth)
        matching = self._match(align(name, model.detect(self.truth), self.truth))
        threshold = model.card.score_threshold if self.threshold is None else self.threshold
        slots = count_slots(model, self.truth) if self.protocol == "yolov3-study" else None
        return Evaluation(name, matching, threshold, self.columns, notes, slots)

    def _match(self, found: Dataset) -> Matching:
        if self.truth.is_partly_labelled:
            from crowsight.formats.gis.labelled import inside_areas

            found = inside_areas(found)
        return Matching(self.truth, found, self.protocol, self.max_detections)


def _name(source: Source) -> str:
    if isinstance(source, str | Path):
        return str(source)
    if isinstance(source, Dataset):
        return str(source.source or "results")
    path = source.path and (source.path.parent if source.path.name == MODEL_FILE else source.path)
    return str(path or source.card.architecture)


def _named(sources: Sequence[Source]) -> dict[str, Source]:
    """Paths go by their last part where that tells them apart; namesakes are numbered."""
    names = [_name(source) for source in sources]
    if len(set(endings := [Path(name).name for name in names])) == len(set(names)) and all(endings):
        names = endings
    numbered = [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]
    return dict(zip(numbered, sources, strict=True))
