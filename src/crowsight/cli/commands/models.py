"""`crowsight models`."""

import json
from typing import Annotated

from typer import Option

from crowsight.cli.options import Json


def command(
    classes: Annotated[int, Option(min=1, max=100_000, help="Count the parameters for this many classes.")] = 80,
    as_json: Json = False,
) -> None:
    """List the detectors that `train --model` takes.

    Example: crowsight models --classes 10
    """
    from crowsight.models.registry import count_parameters, model_names
    from crowsight.reports.table import Table

    counts = {name: count_parameters(name, classes) for name in model_names()}
    if as_json:
        print(json.dumps([{"name": name, "parameters": count} for name, count in counts.items()]))
    else:
        print(Table(["model", "parameters"], [[name, count] for name, count in counts.items()]))
