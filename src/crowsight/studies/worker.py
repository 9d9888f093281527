"""Train one run, and score it in each of its trials."""

import csv
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from crowsight.api.evaluate import evaluate
from crowsight.api.train import write_run
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.evaluation.account import Evaluation
from crowsight.inference.load import load_model
from crowsight.inference.model import Model
from crowsight.inference.stored import is_export, read_detector
from crowsight.studies.file import Values
from crowsight.studies.folder import StudyFolder
from crowsight.studies.inputs import Inputs
from crowsight.studies.plan import Run, Trial
from crowsight.studies.record import SIZES, WHOLE, Record
from crowsight.training.run_folder import RunFolder

_TIMED_FRAMES = 8


@dataclass(frozen=True)
class Worker:
    folder: StudyFolder
    inputs: Inputs
    device: str | None = None

    def complete(self, trials: Sequence[Trial]) -> None:
        """Do what is missing of one run's trials. A failure is recorded, and the next start tries again."""
        run = trials[0].run
        with ExitStack() as stack:
            try:
                stack.enter_context(self.folder.claim(run))
            except CrowsightError as refusal:
                log.info("%s", refusal)
                return
            missing = [trial for trial in trials if not self.folder.read(trial)]
            try:
                costs = self._train(run) if missing else {}
            except Exception as error:  # Whatever ends one run, such as a full GPU, must not cost the others.
                self._fail(missing, error)
                return
            load = cache(partial(load_model, device=self.device or run.settings.get("device", "auto")))
            for trial in missing:
                try:
                    model = load(self._model_path(trial), **trial.inference)
                    self.folder.write(trial, self._score(trial, model, costs))
                except Exception as error:
                    self._fail([trial], error)

    def _train(self, run: Run) -> dict[str, float | None]:
        if run.data is None:
            return {}
        folder = RunFolder(self.folder.of_run(run))
        if not ((record := folder.read_record()) and record.finished):
            settings: Values = self.inputs.settings(run) | ({"device": self.device} if self.device else {})
            write_run(self.inputs.dataset(run.data), folder.path, resume=True, **settings)
        *_, last = csv.DictReader(folder.metrics.read_text().splitlines())
        return {"epochs": int(last["epoch"])} | {name: float(last[name]) for name in ("megapixels", "minutes")}

    def _score(self, trial: Trial, model: Model, costs: dict[str, float | None]) -> Record:
        scoring = trial.scoring
        evaluation = evaluate(
            self.inputs.dataset(trial.data, scoring.subset),
            model,
            split=scoring.split,
            protocol=scoring.protocol,
            max_detections=scoring.max_detections,
        )
        log.info("%s: AP %.3f, AP50 %.3f (%s)", trial.name, evaluation.AP, evaluation.AP50, evaluation.protocol)
        speed = _frames_a_second(model, evaluation.matching.truth)
        return Record(
            inputs=self.inputs.fingerprint(trial),
            protocol=evaluation.protocol,
            runtime=model.network.description,
            scores=_scores(evaluation),
            costs=costs | {"parameters": _parameters(model), "frames_a_second": speed},
        )

    def _model_path(self, trial: Trial) -> Path:
        if trial.run.weights is not None:
            return self.inputs.path(trial.run.weights)
        folder = RunFolder(self.folder.of_run(trial.run))
        return folder.last if trial.scoring.checkpoint == "last" else folder.model

    def _fail(self, trials: Sequence[Trial], error: Exception) -> None:
        message = str(error) if isinstance(error, CrowsightError) else f"{type(error).__name__}: {error}"
        log.error("%s failed: %s", trials[0].run.name, message)
        for trial in trials:
            self.folder.write_failure(trial, message)


def _scores(evaluation: Evaluation) -> dict[str, dict[str, float | None]]:
    whole = asdict(evaluation.scores) | evaluation.tide
    whole |= {f"AP_{size}": evaluation.by_size[size]["AP"] for size in SIZES}
    return {WHOLE: whole | (evaluation.slots.overall() if evaluation.slots else {})} | evaluation.by_relative_size


def _frames_a_second(model: Model, truth: Dataset) -> float:
    """From files to boxes, at the model's own threshold."""
    sample = truth.select(np.arange(min(len(truth), _TIMED_FRAMES)))
    model.detect(sample, model.card.score_threshold)  # So few frames may need a compilation of their own.
    started = time.perf_counter()
    model.detect(sample, model.card.score_threshold)
    return len(sample) / (time.perf_counter() - started)


def _parameters(model: Model) -> int | None:
    if model.path is None or is_export(model.path):
        return None
    return sum(parameter.numel() for parameter in read_detector(model.path)[0].parameters())
