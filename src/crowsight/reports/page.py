"""One self-contained HTML page: the shared layout, and plots and pictures to put in it.

A page's template extends `page.html`, fills the block `content`, and may import `table` and `figure` from `parts.html`.
Every value is escaped.
"""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from crowsight.core.files import write_file
from crowsight.reports.table import cell, printable

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c00", "#555555", "#000000")
"""The first six can be told apart with any colour vision."""

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "crowsight",
    "text.parse_math": False,  # A dollar sign in a class name is only a dollar sign.
}


@dataclass
class Plot:
    axes: Axes
    uri: str = ""
    """The finished plot, for the `src` of an image."""


@contextmanager
def plot(width: float = 5.2, height: float = 3.4, **labels: Any) -> Iterator[Plot]:
    """Draw on `axes` inside the block and use `uri` after it. Keywords such as `xlabel` go to `Axes.set`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        figure = Figure((width, height), layout="constrained")
        drawn = Plot(figure.add_subplot())
        drawn.axes.set(**labels)
        yield drawn
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    drawn.uri = _data_uri("svg+xml", svg)


def picture(rgb: np.ndarray) -> str:
    """8-bit pixels as a JPEG, for the `src` of an image."""
    jpeg = io.BytesIO()
    Image.fromarray(rgb).save(jpeg, "JPEG", quality=88, subsampling=0)
    return _data_uri("jpeg", jpeg)


def short(name: str, length: int = 24) -> str:
    """A user's name, fit for a plot's axis or legend."""
    name = printable(name)
    # Similar names differ at their ends more often than in the middle.
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-length // 2 :]}"


def write_page(path: Path, template: str, title: str, **values: Any) -> None:
    """Render a template from `reports/templates`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("crowsight.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = cell
    write_file(path, environment.get_template(template).render(title=title, **values).encode(errors="replace"))


def _data_uri(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
