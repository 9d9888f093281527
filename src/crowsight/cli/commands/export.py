from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crowsight.cli.options import Overwrite


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A run folder, a model file or Darknet weights.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    precision: Annotated[
        str, Option(metavar="auto|float|int8", help="auto is int8 where training found it exact, else float.")
    ] = "auto",
    max_side: Annotated[
        int | None, Option(metavar="N", help="Shrink frames to this longest side, not to the model's own.")
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="F", help="Keep boxes from this score, not from the model's own threshold.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as one ONNX file that takes an image of any size and returns its boxes.

    Example: crowsight export runs/oil --out oil.onnx
    """
    from crowsight.inference.export import export_model

    written = export_model(model, out, precision=precision, max_side=max_side, min_score=min_score, overwrite=overwrite)
    print(f"Wrote {out} ({written}, {out.stat().st_size / 1e6:.1f} MB).")
