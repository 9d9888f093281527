"""A study's datasets and given models: opened once, and checked before any training."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from crowsight.analysis.split import hold_out
from crowsight.api.datasets import open_dataset, subset, tile
from crowsight.api.scored_split import scored_frames
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import find_model_file
from crowsight.core.progress import log
from crowsight.evaluation.align import check_classes
from crowsight.images.read import frame_path
from crowsight.inference.load import load_model
from crowsight.studies.file import DataSpec, StudyFile, Values
from crowsight.studies.plan import Run, Trial, digest


class Inputs:
    def __init__(self, study: StudyFile, root: Path, presplit_folder: Path) -> None:
        self._root, self._presplit_folder, self._hold_out = root, presplit_folder, study.hold_out
        self._trained_paths = {
            spec.path
            for experiment in study.experiments
            if not experiment.arms or any("weights" not in arm for arm in experiment.arms.values())
            for name, spec in study.datasets.items()
            if name in (experiment.datasets or study.datasets)
        }
        self._datasets: dict[str, Dataset] = {}
        self._labels, self._file, self._names = cache(_label_digest), cache(_file_digest), cache(_model_names)

    def path(self, relative: str) -> Path:
        return self._root / Path(relative).expanduser()

    def settings(self, run: Run) -> Values:
        """The run's settings, with its files found."""
        files = ["init", *(["model"] if run.settings.get("model", "").lower().endswith(".cfg") else [])]
        return run.settings | {name: str(self.path(run.settings[name])) for name in files if name in run.settings}

    def dataset(self, spec: DataSpec, further: Values | None = None, presplit: bool = True) -> Dataset:
        """Split first and filtered after, so that no subset is scored on images that another was trained on."""
        source = [spec.path, spec.format, spec.val]
        dataset = self._once(source, lambda: self._divided(spec))
        if spec.presplit and presplit:
            source.append("presplit")
            dataset = self._once(source, lambda: self._presplit(dataset))
        filters = [each for each in (spec.subset, further) if each]
        return self._once([source, filters], lambda: self._filtered(dataset, filters))

    def check(self, trial: Trial) -> None:
        run, truth = trial.run, self.dataset(trial.data, trial.scoring.subset, presplit=False)
        scored = truth.select(np.flatnonzero(scored_frames(truth, trial.scoring.split, [])))
        _check_part(scored, "to score")
        if run.data:
            train = self.dataset(run.data, presplit=False)
            _check_part(train.split("train"), "to train on")
            _check_part(train.split("val"), "to validate on")
            for name, value in self.settings(run).items():
                if value != run.settings[name] and not Path(value).exists():
                    raise CrowsightError(f"`{name}` is {value}, which does not exist.")
        names = train.names if run.data else self._names(self.path(run.weights or ""))
        check_classes(run.name, names, truth)

    def fingerprint(self, trial: Trial) -> str:
        run, truth = trial.run, self.dataset(trial.data, trial.scoring.subset, presplit=False)
        if run.data is None:
            return digest([self._file(self.path(run.weights or "")), self._labels(truth)])
        return digest([self._labels(self.dataset(run.data, presplit=False)), self._labels(truth)])

    def _once(self, key: object, make: Callable[[], Dataset]) -> Dataset:
        if (name := digest(key)) not in self._datasets:
            self._datasets[name] = make()
        return self._datasets[name]

    def _divided(self, spec: DataSpec) -> Dataset:
        dataset = open_dataset(self.path(spec.path), spec.format)
        if spec.val != "val":
            dataset.split(spec.val)  # Raises, naming the splits that there are.
            dataset = _with_splits(dataset, lambda split: {"val": "unused", spec.val: "val"}.get(split, split))
        if spec.path not in self._trained_paths:
            return dataset
        if "train" not in dataset.splits:
            dataset = _with_splits(dataset, lambda split: split if split in ("val", "test") else "train")
        if "val" in dataset.splits:
            return dataset
        dealt = iter(hold_out(dataset.split("train"), self._hold_out, seed=0).frames)
        dataset = _with_splits(dataset, lambda split: next(dealt).split if split == "train" else split)
        log.info("%s has no val split: holding out %d images for every run.", spec.path, len(dataset.split("val")))
        return dataset

    def _presplit(self, dataset: Dataset) -> Dataset:
        folder = self._presplit_folder / self._labels(dataset)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                tile(dataset, folder, presplit=True)
        return open_dataset(folder)

    def _filtered(self, dataset: Dataset, filters: list[Values]) -> Dataset:
        for values in filters:
            other: Values = {"classes_of": self.path(values["classes_of"])} if "classes_of" in values else {}
            dataset = subset(dataset, **values | other)
        return dataset


def _with_splits(dataset: Dataset, rename: Callable[[str], str]) -> Dataset:
    return replace(dataset, frames=[replace(frame, split=rename(frame.split)) for frame in dataset.frames])


def _check_part(part: Dataset, purpose: str) -> None:
    if not part.boxes.is_object.any():
        raise CrowsightError(f"{part.source} has no labelled objects {purpose}. Check its splits and `subset`.")
    for frame in part.frames:
        frame_path(frame)  # Raises where the image is missing.


def _model_names(path: Path) -> tuple[str, ...]:
    return load_model(path, device="cpu").names


def _label_digest(dataset: Dataset) -> str:
    """The same wherever the dataset lies."""
    boxes = dataset.boxes
    arrays = (boxes.xyxy, boxes.labels, boxes.ignore, dataset.frame_index)
    frames = [(frame.file_name, frame.split) for frame in dataset.frames]
    return digest([dataset.names, frames, [array.tobytes() for array in arrays]])


def _file_digest(path: Path) -> str:
    with find_model_file(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
