"""Tables that read the same in a terminal and on a page."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        """Aligned plain text: the first column to the left, the others to the right."""
        lines = [[printable(cell(value)) for value in row] for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, values, widths)]).rstrip() for name, *values in lines
        )


def cell(value: object) -> str:
    """Counts get separators, fractions three decimals, and a missing value a dash."""
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{value:z.3f}"
    return "-" if value is None else str(value)


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal or break an SVG."""
    return "".join(character if character.isprintable() else " " for character in text)
