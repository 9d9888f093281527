from typing import Annotated

from typer import Option

from crowsight.cli.options import Json
from crowsight.cli.output import print_json


def command(
    classes: Annotated[
        int, Option(metavar="N", min=1, max=100_000, help="Count the parameters for this many classes.")
    ] = 80,
    as_json: Json = False,
) -> None:
    """List the detectors that `train --model` takes.

    Example: crowsight models --classes 10
    """
    from crowsight.models.registry import count_parameters, model_names
    from crowsight.reports.table import Table

    counts = {name: count_parameters(name, classes) for name in model_names()}
    if as_json:
        print_json([{"name": name, "parameters": count} for name, count in counts.items()])
    else:
        print(Table(["model", "parameters"], [[name, count] for name, count in counts.items()]))
