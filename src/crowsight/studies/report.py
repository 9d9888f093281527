"""A study's results as terminal text, Markdown, CSV and HTML."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from crowsight.core.files import write_file
from crowsight.formats.tables import as_cell
from crowsight.reports.page import write_page
from crowsight.reports.table import Table, cell, printable
from crowsight.studies.plots import memory_plot, section_plots
from crowsight.studies.summary import Results

_READING = (
    "Scores are the mean ± the standard deviation over seeds. A gain is the difference from the first arm, seed by "
    "seed. Minutes and frames a second depend on the machine, and on what else it was doing; the scores do not."
)
_MEMORY = "Megabytes in float32, for ten classes: the weights, and what the backward pass keeps of one square image."


def write_report(results: Results, folder: Path) -> None:
    write_file(folder / "report.md", "\n\n".join(_markdown(results)) + "\n")
    write_file(folder / "results.csv", _csv(results.rows()))
    write_file(folder / "seeds.csv", _csv(results.rows_by_seed()))
    if memory := results.memory:
        write_file(folder / "memory.csv", _csv([dict(zip(memory.header, row, strict=True)) for row in memory.rows]))
    write_page(
        folder / "report.html",
        "study.html",
        results.title,
        reading=_READING,
        warnings=_warnings(results),
        sections=[(section, list(section_plots(section))) for section in results.sections],
        memory=memory and {"about": _MEMORY, "table": _in_words(memory), "plot": memory_plot(memory)},
    )


def results_text(results: Results) -> str:
    parts = [f"{printable(each.experiment.name)}. {each.conditions}\n{each.table()}" for each in results.sections]
    return "\n\n".join(parts + ([f"{_MEMORY}\n{_in_words(results.memory)}"] if results.memory else []))


def _warnings(results: Results) -> list[str]:
    failures = [f"{name} failed: {message}" for name, message in results.failures.items()]
    return [f"Runs without a result so far: {results.unfinished}."] * bool(results.unfinished) + failures


def _in_words(memory: Table) -> Table:
    return Table(memory.header, [[*row[:2], *(f"{value:,}" for value in row[2:])] for row in memory.rows])


def _markdown(results: Results) -> Iterator[str]:
    yield f"# {_escaped(results.title)}"
    yield from map(_escaped, [_READING, *_warnings(results)])
    for section in results.sections:
        yield f"## {_escaped(section.experiment.name)}"
        yield _escaped(f"{section.experiment.about} {section.conditions}".strip())
        yield _markdown_table(section.table())
    if results.memory:
        yield from ("## Memory", _MEMORY, _markdown_table(_in_words(results.memory)))


def _markdown_table(table: Table) -> str:
    header, *rows = (" | ".join(_escaped(cell(value)) for value in row) for row in (table.header, *table.rows))
    return "\n".join([f"| {header} |", "|---" * len(table.header) + "|", *(f"| {row} |" for row in rows)])


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&]|(?<!\w)_)", r"\\\1", printable(text))


def _csv(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([list(row) for row in rows[:1]])
    writer.writerows([_csv_cell(value) for value in row.values()] for row in rows)
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{round(value, 6):z.12g}"
    return as_cell(value) if isinstance(value, str) else value
