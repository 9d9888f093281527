"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="A dataset's folder or annotation file, in any supported format.")]
From = Annotated[
    str | None, Option("--from", metavar="FORMAT", help="The label format, where the folder is ambiguous.")
]
Split = Annotated[str | None, Option(metavar="S", help="Use only this split.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained HTML page.")]
Seed = Annotated[int, Option(metavar="S", help="Seed of every random choice.")]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
ScoredSplit = Annotated[str | None, Option(metavar="S", help="The split to score, or all.  [default: val]")]
Protocol = Annotated[
    str | None,
    Option(metavar="NAME", help="coco, voc, voc07, visdrone, dota or yolov3-study.  [default: the dataset's own]"),
]
MaxDetections = Annotated[
    int | None, Option(metavar="N", help="The cap on detections, counted as the protocol does; 0 for none.")
]
Device = Annotated[str | None, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:N or mps.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Do only part I of N, to share the work between machines.")]
