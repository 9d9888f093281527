"""Records, gathered over seeds into tables."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from crowsight.models.memory import training_bytes
from crowsight.reports.table import Table
from crowsight.studies.file import Experiment, Memory
from crowsight.studies.plan import Row, digest
from crowsight.studies.record import METRICS, WHOLE, Record

_COSTS = ("parameters", "frames_a_second", "epochs", "megapixels", "minutes")


class Spread(NamedTuple):
    mean: float
    deviation: float | None
    """The sample standard deviation; None for one seed."""

    @classmethod
    def of(cls, by_seed: Mapping[int, float]) -> "Spread | None":
        values = list(by_seed.values())
        if not values:
            return None
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)

    def text(self, sign: str = "") -> str:
        return f"{self.mean:{sign}z.3f}" + ("" if self.deviation is None else f" ± {self.deviation:.3f}")


@dataclass(frozen=True)
class Line:
    """A row's results on all objects, or on one band of their sizes."""

    row: Row
    band: str
    records: dict[int, Record]

    @property
    def labels(self) -> dict[str, str]:
        row, varied = self.row, {name: str(value) for name, value in self.row.varied.items()}
        return {"dataset": row.dataset, **varied, "arm": row.arm, "evaluation": row.evaluation, "size": self.band}

    def values(self, name: str) -> dict[int, float]:
        """A metric or a cost, by seed."""
        values = {seed: (each.scores[self.band] | each.costs).get(name) for seed, each in self.records.items()}
        return {seed: value for seed, value in values.items() if value is not None}

    def spread(self, name: str) -> Spread | None:
        return Spread.of(self.values(name))


@dataclass(frozen=True)
class Section:
    """One experiment's results."""

    experiment: Experiment
    lines: list[Line]

    def gains(self) -> Iterator[Spread | None]:
        """Each line's first metric, less that of the first arm, seed by seed."""
        metric, firsts = self.experiment.metrics[0], dict[str, Line]()
        for line in self.lines:
            first = firsts.setdefault(digest(line.labels | {"arm": ""}), line)
            base, values = first.values(metric), line.values(metric)
            paired = {seed: values[seed] - base[seed] for seed in values.keys() & base.keys()}
            yield None if first is line else Spread.of(paired)

    def table(self) -> Table:
        """Without the columns that hold nothing."""
        lines, metrics = self.lines, self.experiment.metrics
        columns: dict[str, list[Any]] = {name: [line.labels[name] for line in lines] for name in lines[0].labels}
        if set(columns["size"]) == {WHOLE}:
            del columns["size"]
        for metric in metrics:
            columns[metric] = [spread.text() if (spread := line.spread(metric)) else "-" for line in lines]
        columns[f"{metrics[0]} gain"] = [gain and gain.text("+") for gain in self.gains()]
        columns["seeds"] = [_seeds(line) for line in lines]
        for name, decimals in {"objects": 0, "parameters": 0, "megapixels": 0, "minutes": 1}.items():
            columns[name] = [_mean_text(line.spread(name), decimals) for line in lines]
        columns["frames/s"] = [_mean_text(line.spread("frames_a_second"), 1) for line in lines]
        columns = {name: values for name, values in columns.items() if any(values)}
        return Table(list(columns), list(zip(*columns.values(), strict=True)))

    @property
    def conditions(self) -> str:
        records = [record for line in self.lines for record in line.records.values()]
        protocols, runtimes = ({getattr(record, name) for record in records} for name in ("protocol", "runtime"))
        if not records:
            return "No run has finished yet."
        return f"Protocol: {', '.join(sorted(protocols))}. Run by {'; '.join(sorted(runtimes))}."


@dataclass(frozen=True)
class Results:
    """What `crowsight.study` returns."""

    title: str
    sections: list[Section]
    memory: Table | None
    failures: dict[str, str]
    """The message of each run that failed."""
    unfinished: int
    """Runs that lack a result: failed, not started, or another shard's."""

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each line of each table, with every metric as a mean and a standard deviation."""
        return [
            _identity(section, line) | {"seeds": len(line.records)} | _spreads(line, gain)
            for section in self.sections
            for line, gain in zip(section.lines, section.gains(), strict=True)
        ]

    def rows_by_seed(self) -> list[dict[str, Any]]:
        return [
            _identity(section, line)
            | {"seed": seed, "run": line.row.trials[seed].run.name, "protocol": record.protocol}
            | {name: line.values(name).get(seed) for name in (*METRICS, "objects", *_COSTS)}
            for section in self.sections
            for line in section.lines
            for seed, record in line.records.items()
        ]


def make_sections(rows: Sequence[Row], records: Mapping[str, Record]) -> list[Section]:
    """`records` holds the finished trials by name."""
    groups = [list(group) for _, group in groupby(rows, lambda row: row.experiment.name)]
    return [Section(group[0].experiment, [line for row in group for line in _lines(row, records)]) for group in groups]


def memory_table(memory: Memory) -> Table:
    footprints = [(model, side, training_bytes(model, side)) for model in memory.models for side in memory.sides]
    rows = [
        [model, side, round(weights / 1e6, 1), round(activations / 1e6, 1), round(activations / weights, 1)]
        for model, side, (weights, activations) in footprints
    ]
    return Table(["model", "side", "weights MB", "activations MB", "activations ÷ weights"], rows)


def _lines(row: Row, records: Mapping[str, Record]) -> list[Line]:
    found = {seed: records[trial.name] for seed, trial in row.trials.items() if trial.name in records}
    by_size = found and next(iter(row.trials.values())).scoring.by_size
    return [Line(row, band, found) for band in (next(iter(found.values())).scores if by_size else [WHOLE])]


def _identity(section: Section, line: Line) -> dict[str, Any]:
    row = line.row
    varied = " ".join(f"{name}={value}" for name, value in row.varied.items())
    labels = {"dataset": row.dataset, "varied": varied, "arm": row.arm, "evaluation": row.evaluation, "size": line.band}
    return {"experiment": section.experiment.name} | labels


def _spreads(line: Line, gain: Spread | None) -> dict[str, float | None]:
    spreads = {name: line.spread(name) for name in METRICS} | {"gain": gain}
    values: dict[str, float | None] = {}
    for name, spread in spreads.items():
        values[name], values[f"{name}_sd"] = spread or (None, None)
    return values | {name: (line.spread(name) or [None])[0] for name in ("objects", *_COSTS)}


def _seeds(line: Line) -> str:
    done, planned = len(line.records), len(line.row.trials)
    return str(done) if done == planned else f"{done} of {planned}"


def _mean_text(spread: Spread | None, decimals: int) -> str | None:
    return f"{spread.mean:,.{decimals}f}" if spread else None
