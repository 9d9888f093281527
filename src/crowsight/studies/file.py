"""A study file, as it is written."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import read_text

Values = dict[str, Any]
_NOT_EMPTY = msgspec.Meta(min_length=1)
_MOST_BYTES = 1 << 20


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of the file. A misspelt key is an error."""


class DataSpec(Table, frozen=True, omit_defaults=True):
    path: str
    format: str | None = None
    val: str = "val"
    """The split to validate on."""
    presplit: bool = False
    subset: Values = {}


class Scoring(Table, frozen=True, omit_defaults=True):
    """The keys of an evaluation, besides those of `InferenceSettings`."""

    dataset: str | None = None
    """By default, the one that the arm was trained on."""
    subset: Values = {}
    split: str | None = None
    protocol: str | None = None
    max_detections: Annotated[int, msgspec.Meta(ge=0)] | None = None
    checkpoint: Literal["best", "last"] = "best"
    by_size: bool = False
    """Also give a row for each band of relative object size."""


class Experiment(Table, frozen=True):
    name: str
    about: str = ""
    datasets: Annotated[list[str], _NOT_EMPTY] | None = None
    seeds: Annotated[list[int], _NOT_EMPTY] | None = None
    metrics: Annotated[list[str], _NOT_EMPTY] = msgspec.field(default_factory=lambda: ["AP", "AP50"])
    train: Values = {}
    eval: Values = {}
    vary: dict[str, Annotated[list[Any], _NOT_EMPTY]] = {}
    """Every combination of these training settings is run with every arm."""
    arms: dict[str, Values] = {}
    evaluations: dict[str, Values] = {}


class Memory(Table, frozen=True):
    """CroW's figure 3, which needs no training."""

    models: Annotated[list[str], _NOT_EMPTY]
    sides: Annotated[list[Annotated[int, msgspec.Meta(ge=128, le=100_000)]], _NOT_EMPTY]


class StudyFile(Table, frozen=True):
    title: str = "Study"
    data: str = "."
    """The folder that paths start from; itself relative to the file."""
    seeds: Annotated[list[int], _NOT_EMPTY] = msgspec.field(default_factory=lambda: [0])
    hold_out: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.15
    datasets: dict[str, DataSpec] = {}
    train: Values = {}
    eval: Values = {}
    experiments: list[Experiment] = msgspec.field(default_factory=list, name="experiment")
    memory: Memory | None = None


def read_study(path: Path) -> StudyFile:
    if not path.is_file():
        raise CrowsightError(f"{path} is not a file. Give a study's .toml file.")
    try:
        study = msgspec.convert(tomllib.loads(read_text(path, _MOST_BYTES)), StudyFile)
    except msgspec.ValidationError as error:
        raise CrowsightError(f"{path}: {error}. docs/studies.md lists the keys of a study.") from error
    except (ValueError, RecursionError) as error:
        raise CrowsightError(f"{path} is not valid TOML: {error}.") from error
    names = [experiment.name for experiment in study.experiments]
    if not names and not study.memory:
        raise CrowsightError(f"{path} has nothing to run. Add an [[experiment]].")
    if len(set(names)) < len(names):
        raise CrowsightError(f"{path} has two experiments named {max(names, key=names.count)!r}. Rename one.")
    return study
