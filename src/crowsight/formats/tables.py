"""Text tables as people save them: any usual separator, decimal commas, blank rows, a title above the header."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import read_text
from crowsight.formats.limits import MAX_IMAGE_LABELS_BYTES
from crowsight.formats.shapes import number

Synonyms = Mapping[str, Collection[str]]
"""For each column, the other names that it goes by: in lower case, with letters and digits only."""

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+(e[-+]?\d+)?\s*", re.IGNORECASE)
_SPACE_BETWEEN_VALUES = re.compile(r"[^,\s]\s+[^,\s]")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # not a spreadsheet's #DIV/0!
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def split_fields(line: str) -> list[str]:
    """The values of a row without a header. A comma separates them only where nothing else does."""
    line = line.replace('"', "").strip().rstrip(",; \t")
    if ";" in line:
        fields = line.split(";")
    elif "," in line and not _SPACE_BETWEEN_VALUES.search(line):
        fields = line.split(",")
    else:
        fields = [field.rstrip(",") for field in line.split()]
    return [_with_decimal_point(field.strip()) for field in fields]


def split_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    for line, row in enumerate(text.splitlines(), 1):
        if (fields := split_fields(row)) and not _COMMENT.match(fields[0]):
            yield line, fields


def read_rows(path: str | Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is neither blank nor a comment, with its line number."""
    return split_rows(read_text(path))


def read_numbers(
    path: str | Path, columns: Sequence[str], reshape: Callable[[list[float]], list[float]] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A table of numbers as float64, and each row's line number. `reshape` may mend a row of another length."""
    text = read_text(path, MAX_IMAGE_LABELS_BYTES)
    if (table := _clean_numbers(text, len(columns))) is not None:
        return table, np.arange(1, len(table) + 1, dtype=np.int32)
    rows, lines = [], []
    for line, fields in split_rows(text):
        where = f"{path}, row {line}"
        names = columns if len(fields) == len(columns) else [f"value {place + 1}" for place in range(len(fields))]
        values = [number(field, name, where) for field, name in zip(fields, names, strict=True)]
        if reshape and len(values) != len(columns):
            values = reshape(values)
        if len(values) != len(columns):
            raise CrowsightError(
                f"{where}: expected {len(columns)} numbers ({', '.join(columns)}), found {len(fields)}."
            )
        rows.append(values)
        lines.append(line)
    return np.array(rows, float).reshape(-1, len(columns)), np.array(lines, np.int32)


def find_header(text: str, columns: Synonyms, required: Collection[str]) -> tuple[int, str, dict[str, int]] | None:
    """The header's line number, the delimiter, and each known column's place."""
    for line, row in enumerate(islice(io.StringIO(text[:65_536], newline=None), _TITLE_ROWS), 1):
        for delimiter in _DELIMITERS:
            cells = [re.sub(r"[\W_]", "", cell.lower()) for cell in next(csv.reader([row], delimiter=delimiter), [])]
            places = {}
            for column, synonyms in columns.items():
                if spellings := [name for name in (column.replace("_", ""), *synonyms) if name in cells]:
                    places[column] = cells.index(spellings[0])
            if places.keys() >= set(required):
                return line, delimiter, places
    return None


def read_csv(path: str | Path, columns: Synonyms, required: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, with its line number. Only the columns that the header has are keys."""
    text = read_text(path)
    if not (header := find_header(text, columns, required)):
        first = text.strip().partition("\n")[0].strip()[:120]
        raise CrowsightError(f"{path}, row 1: expected a header with {', '.join(required)}; found {first!r}.")
    header_line, delimiter, places = header
    width = 0
    for line, cells in csv_rows(path, text, delimiter):
        if line == header_line:
            width = len(cells)
        elif line > header_line:
            if any(cells[width:]):
                raise CrowsightError(
                    f"{path}, row {line}: found {len(cells)} values under a header of {width}. "
                    f"Put quotes round any value with a {delimiter!r} in it."
                )
            cells += [""] * (width - len(cells))
            yield line, {column: cells[place] for column, place in places.items()}


def csv_rows(path: str | Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell.strip() for cell in row]
            if any(cells):
                # Among commas, "1,234" may as well be a thousand, and is left for `number` to refuse.
                yield reader.line_num, cells if delimiter == "," else list(map(_with_decimal_point, cells))
    except csv.Error as error:
        raise CrowsightError(f"{path}, row {reader.line_num}: {error}. Look for a quote that is not closed.") from error


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. Reading takes the mark off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def _with_decimal_point(field: str) -> str:
    return field.replace(",", ".") if "," in field and _DECIMAL_COMMA.fullmatch(field) else field


def _clean_numbers(text: str, width: int) -> np.ndarray | None:
    """The table, if it is as a program wrote it. Nearly all are, and NumPy reads those twenty times as fast."""
    lines = text.rstrip().splitlines()
    if not lines:
        return np.zeros((0, width))
    try:
        table = np.loadtxt(lines, delimiter="," if "," in lines[0] else None, comments=None, ndmin=2)
    except ValueError:
        return None
    return table if table.shape == (len(lines), width) and np.isfinite(table).all() else None
