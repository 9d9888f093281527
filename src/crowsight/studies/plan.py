"""From a study file to its runs, and to the rows of its tables. Reads no data."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product

import msgspec

from crowsight.analysis.settings import SubsetSettings
from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.settings import make_settings
from crowsight.evaluation.protocols import PROTOCOLS
from crowsight.inference.settings import InferenceSettings
from crowsight.models.registry import model_names
from crowsight.studies.file import DataSpec, Experiment, Scoring, StudyFile, Values
from crowsight.studies.record import METRICS
from crowsight.training.choose import with_recipe
from crowsight.training.settings import BUDGETS, TrainSettings

MOST_TRIALS = 100_000
_FIXED_DEFAULTS = ("model", "strategy", "overlap", "min_visibility")
"""`train` never chooses these, so leaving one out and spelling out its default give the same run."""


@dataclass(frozen=True, eq=False)
class Run:
    """One model: trained on `data` with `settings`, or given as `weights`."""

    data: DataSpec | None
    settings: Values
    weights: str | None = None

    @cached_property
    def name(self) -> str:
        """Equal for runs that are the same, whichever arm asks for them, and on every machine."""
        if self.data is None:
            return _named([self.weights], self.weights)
        given = with_recipe(self.settings, None)
        settings = make_settings(TrainSettings, given)
        identity = {name: getattr(settings, name) for name in {*given, *_FIXED_DEFAULTS} - {"device"}}
        return _named([self.data.path, settings.model, settings.strategy, f"s{settings.seed}"], [self.data, identity])


@dataclass(frozen=True, eq=False)
class Trial:
    """One model, scored in one way."""

    run: Run
    data: DataSpec
    scoring: Scoring
    inference: Values

    @cached_property
    def name(self) -> str:
        scoring = msgspec.structs.replace(self.scoring, dataset=None, by_size=False)
        return f"{self.run.name}.{digest([self.data, scoring, self.inference])}"


@dataclass(frozen=True)
class Row:
    """One line of a table, with a trial for each seed."""

    experiment: Experiment
    dataset: str
    varied: Values
    arm: str
    evaluation: str
    trials: dict[int, Trial]


def make_rows(study: StudyFile, only: Sequence[str], seeds: Sequence[int], overrides: Values) -> list[Row]:
    """`seeds` and `overrides` take the place of the file's own."""
    for name in only:
        check_choice("experiment", name, [experiment.name for experiment in study.experiments])
    for name, spec in study.datasets.items():
        with naming(f"dataset {name!r}"):
            make_settings(SubsetSettings, spec.subset)
    rows: list[Row] = []
    for experiment in study.experiments:
        if not only or experiment.name in only:
            with naming(f"experiment {experiment.name!r}"):
                rows += _rows(study, experiment, seeds or experiment.seeds or study.seeds, overrides)
    return rows


def group_by_run(rows: Sequence[Row]) -> list[list[Trial]]:
    """The distinct trials of each distinct run. Seed by seed, so that a study cut short has every arm."""
    placed = [(place, trial) for row in rows for place, trial in enumerate(row.trials.values())]
    groups: dict[str, dict[str, Trial]] = {}
    for _, trial in sorted(placed, key=lambda pair: pair[0]):
        groups.setdefault(trial.run.name, {})[trial.name] = trial
    return [list(trials.values()) for trials in groups.values()]


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:10]


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Say where in the study a mistake lies."""
    try:
        yield
    except (CrowsightError, msgspec.ValidationError) as error:
        raise CrowsightError(f"{place}: {error}") from error


def _rows(study: StudyFile, experiment: Experiment, seeds: Sequence[int], overrides: Values) -> Iterator[Row]:
    for metric in experiment.metrics:
        check_choice("metric", metric, METRICS)
    if not study.datasets:
        raise CrowsightError('There is no dataset. Add one: [datasets.NAME] with path = "FOLDER".')
    datasets = experiment.datasets or list(study.datasets)
    arms, evaluations = experiment.arms or {"": {}}, experiment.evaluations or {"": {}}
    if (count := math.prod(map(len, [datasets, arms, evaluations, seeds, *experiment.vary.values()]))) > MOST_TRIALS:
        raise CrowsightError(f"The grid has {count:,} cells; the limit is {MOST_TRIALS:,}. Vary less.")

    for dataset, values, (arm, own) in product(datasets, product(*experiment.vary.values()), arms.items()):
        check_choice("dataset", dataset, study.datasets)
        varied, own = dict(zip(experiment.vary, values, strict=True)), dict(own)
        with naming(f"arm {arm!r}" if arm else "its settings"):
            own_eval = msgspec.convert(own.pop("eval", {}), Values)
            if "weights" in own:
                runs = {0: _given_run(own | varied)}
            else:
                settings = _layered(study.train, experiment.train, varied, own, overrides)
                runs = {seed: _trained_run(study.datasets[dataset], settings, seed) for seed in seeds}
        for evaluation, keys in evaluations.items():
            with naming(f"evaluation {evaluation!r}" if evaluation else "eval"):
                scoring, inference = _evaluation(study.eval | experiment.eval | own_eval | keys)
                check_choice("dataset", scored := scoring.dataset or dataset, study.datasets)
            trials = {seed: Trial(run, study.datasets[scored], scoring, inference) for seed, run in runs.items()}
            yield Row(experiment, dataset, varied, arm, evaluation, trials)


def _layered(*layers: Values) -> Values:
    """Later settings win, and a later budget replaces an earlier one of any kind."""
    settings: Values = {}
    for layer in layers:
        replaced = BUDGETS if layer.keys() & set(BUDGETS) else ()
        settings = {name: value for name, value in settings.items() if name not in replaced} | layer
    return settings


def _given_run(own: Values) -> Run:
    if others := own.keys() - {"weights"}:
        raise CrowsightError(f"An arm with `weights` is not trained, so it takes no {min(others)!r}. Leave it out.")
    return Run(None, {}, msgspec.convert(own["weights"], str))


def _trained_run(data: DataSpec, settings: Values, seed: int) -> Run:
    if "seed" in settings:
        raise CrowsightError("Give `seeds = [...]` at the top of the file or in the experiment, in place of `seed`.")
    make_settings(TrainSettings, settings | {"letterbox": False})  # A recipe may yet bring the letterbox's size.
    settings = {"fast_path": False} | settings | {"seed": seed}
    checked = make_settings(TrainSettings, with_recipe(settings, None))
    if not (checked.megapixels or checked.epochs):
        raise CrowsightError(
            "A study's budget is `megapixels` or `epochs`; `minutes` would let a busy machine change the result. "
            "Add, for example, megapixels = 1000 under [train]."
        )
    if not checked.model.lower().endswith(".cfg"):
        check_choice("model", checked.model, model_names())
    return Run(data, settings)


def _evaluation(keys: Values) -> tuple[Scoring, Values]:
    of_inference = [field.name for field in fields(InferenceSettings) if field.name != "device"]
    for name in keys:
        check_choice("setting", name, [*Scoring.__struct_fields__, *of_inference])
    inference = {name: value for name, value in keys.items() if name in of_inference}
    scoring = msgspec.convert({name: keys[name] for name in keys.keys() - inference.keys()}, Scoring)
    make_settings(InferenceSettings, inference)
    make_settings(SubsetSettings, scoring.subset)
    if scoring.protocol:
        check_choice("protocol", scoring.protocol, PROTOCOLS)
    return scoring, inference


def _named(words: Sequence[str | None], identity: object) -> str:
    endings = (re.sub(r"[^A-Za-z0-9]+", "-", word or "").strip("-")[-24:].lstrip("-") for word in words)
    return "_".join([*filter(None, endings), digest(identity)])
