"""Pictures of a training run."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from crowsight.core.boxes import Boxes
from crowsight.core.files import atomic_file
from crowsight.images.pixels import Pixels, resize, scaled_size
from crowsight.reports.page import COLOURS

_COLUMNS, _ROWS, _CELL, _GAP = 6, 4, 256, 4
_IGNORED = "#ffffff"


def write_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    figure = Figure((11, 3.2))
    figure.subplots_adjust(0.05, 0.16, 0.98, 0.9)
    panels = {"Loss": ("loss", "val_loss"), "Validation (coco)": ("AP", "AP50"), "Learning rate": ("learning_rate",)}
    for axes, (title, names) in zip(figure.subplots(1, 3, sharex=True), panels.items(), strict=True):
        for name, colour in zip(names, COLOURS, strict=False):
            if points := [(row["epoch"], row[name]) for row in history if name in row]:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=name)
        axes.set(title=title, xlabel="epoch", ylim=(0, None))
        axes.grid(color="#e6e6e6")
        axes.legend(frameon=False)
    with atomic_file(path) as scratch:
        figure.savefig(scratch)


def write_sample_sheet(path: Path, samples: Iterable[tuple[np.ndarray, Boxes]]) -> None:
    """The first samples as the network sees them, with objects in their class's colour and ignore regions in white."""
    sheet = Image.new("RGB", (_COLUMNS * (_CELL + _GAP), _ROWS * (_CELL + _GAP)), "#222222")
    for place, (pixels, boxes) in enumerate(islice(samples, _COLUMNS * _ROWS)):
        height, width, channels = pixels.shape
        factor = _CELL / max(width, height)
        shown = Pixels(np.ascontiguousarray(pixels[..., np.arange(3) % channels]))
        cell = Image.fromarray(resize(shown, *scaled_size(width, height, factor)).array)
        pen = ImageDraw.Draw(cell)
        for corners, label, is_object in zip(boxes.xyxy * factor, boxes.labels, boxes.is_object, strict=True):
            pen.rectangle(corners.tolist(), outline=COLOURS[(label + 1) % len(COLOURS)] if is_object else _IGNORED)
        sheet.paste(cell, (place % _COLUMNS * (_CELL + _GAP), place // _COLUMNS * (_CELL + _GAP)))
    with atomic_file(path) as scratch:
        sheet.save(scratch, quality=92, subsampling=0)
