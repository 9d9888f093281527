"""Run a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from crowsight.core.errors import CrowsightError, check_choice
from crowsight.core.progress import log
from crowsight.inference.device import select_device
from crowsight.inference.jobs.settings import parse_shard
from crowsight.models.registry import model_names
from crowsight.studies.file import read_study
from crowsight.studies.folder import StudyFolder
from crowsight.studies.inputs import Inputs
from crowsight.studies.plan import Trial, group_by_run, make_rows, naming
from crowsight.studies.report import write_report
from crowsight.studies.summary import Results, make_sections, memory_table
from crowsight.studies.worker import Worker


def study(
    file: str | Path, out: str | Path, *, shard: str | None = None, overwrite: bool = False, **options: Any
) -> Results:
    """Run what is missing of a study, and write its report into `out`. Takes the keywords of `Study`."""
    return Study(file, out, **options).run(shard, overwrite)


class Study:
    def __init__(
        self,
        file: str | Path,
        out: str | Path,
        *,
        data: str | Path | None = None,
        only: str | Sequence[str] = (),
        seeds: Sequence[int] = (),
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`data` and `seeds` replace the file's own, and `only` picks experiments by name.

        `settings` are training settings that override those of every arm.
        """
        self._path, self._device = Path(file).expanduser(), device
        self._file = read_study(self._path)
        self._root = Path(data).expanduser() if data else self._path.parent / Path(self._file.data).expanduser()
        self._memory = None if only else self._file.memory
        self.folder = StudyFolder(Path(out).expanduser())
        self.inputs = Inputs(self._file, self._root, self.folder.presplit)
        with naming(self._path):
            self._rows = make_rows(self._file, [only] if isinstance(only, str) else only, seeds, dict(settings or {}))
            for model in self._memory.models if self._memory else ():
                check_choice("model", model, model_names())
        self.runs = group_by_run(self._rows)

    def dry_run(self, shard: str | None = None) -> list[str]:
        """Check the study and list its runs. Writes nothing."""
        if self._root.is_dir():
            self._check(overwrite=True)
        else:
            log.warning("The data's folder %s does not exist, so only the file itself was checked.", self._root)
        return [
            f"{'done' if all(map(self.folder.read, trials)) else 'to do':5}  {trials[0].run.name}  {_words(trials)}"
            for trials in self._share(shard)
        ]

    def run(self, shard: str | None = None, overwrite: bool = False) -> Results:
        ours = self._share(shard)
        self.folder.check_usable(overwrite, [self._path, *map(self.inputs.path, self._data_paths)])
        self._check(overwrite)
        self.folder.records.mkdir(parents=True, exist_ok=True)
        if overwrite:
            for trials in ours:
                self.folder.forget(trials[0].run)
        missing = [trials for trials in ours if not all(map(self.folder.read, trials))]
        if len(missing) < len(ours):
            log.info("%d of %d runs are done already.", len(ours) - len(missing), len(ours))
        worker = Worker(self.folder, self.inputs, self._device)
        for place, trials in enumerate(missing, 1):
            log.info("Run %d of %d: %s (%s)", place, len(missing), trials[0].run.name, _words(trials))
            worker.complete(trials)
        write_report(results := self.results(), self.folder.path)
        return results

    def results(self) -> Results:
        """Of whatever has finished, in this process or another."""
        trials = [trial for trials in self.runs for trial in trials]
        records = {trial.name: record for trial in trials if (record := self.folder.read(trial))}
        return Results(
            self._file.title,
            make_sections(self._rows, records),
            memory_table(self._memory) if self._memory else None,
            failures={trial.run.name: text for trial in trials if (text := self.folder.read_failure(trial))},
            unfinished=len({trial.run.name for trial in trials if trial.name not in records}),
        )

    @property
    def _data_paths(self) -> list[str]:
        return [spec.path for spec in self._file.datasets.values()]

    def _share(self, shard: str | None) -> list[list[Trial]]:
        """Dealt from all runs, finished or not, so that machines agree without seeing each other."""
        part, parts = parse_shard(shard)
        return self.runs[part::parts]

    def _check(self, overwrite: bool) -> None:
        if self._rows and not self._root.is_dir():
            raise CrowsightError(f"{self._path} expects its data in {self._root}. Put it there, or pass --data.")
        if self._device:
            select_device(self._device)
        for row in self._rows:
            with naming(f"{self._path}: experiment {row.experiment.name!r}"):
                self.inputs.check(next(iter(row.trials.values())))
        for trial in (trial for trials in self.runs for trial in trials if not overwrite):
            if (record := self.folder.read(trial)) and record.inputs != self.inputs.fingerprint(trial):
                raise CrowsightError(
                    f"The labels or weights differ from those that {trial.run.name} in {self.folder.path} was scored "
                    "with. Restore them, choose another --out, or pass --overwrite to run the study anew."
                )


def _words(trials: Sequence[Trial]) -> str:
    run = trials[0].run
    shown = {name: value for name, value in run.settings.items() if (name, value) != ("fast_path", False)}
    return " ".join(f"{name}={value}" for name, value in shown.items()) or f"weights={run.weights}"
