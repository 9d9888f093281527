from typing import Annotated, Any

from typer import Exit, Option

from crowsight.cli.flags import with_flags
from crowsight.cli.options import Data, From, Json
from crowsight.cli.output import print_json
from crowsight.formats.gis.settings import LayerSettings

_LISTED = 20


@with_flags("layers", LayerSettings)
def command(
    data: Data,
    layers: dict[str, Any],
    list_all: Annotated[bool, Option("--all", help=f"List every finding, not only {_LISTED} of each kind.")] = False,
    as_json: Json = False,
    source_format: From = None,
) -> None:
    """Find faults in a dataset's labels and images.

    The exit status is 1 where training would go wrong; warnings alone leave it 0.

    Example: crowsight check my-data
    """
    from crowsight.analysis.check import check
    from crowsight.analysis.findings import describe
    from crowsight.reports.table import printable

    findings = check(data, source_format, **layers)
    errors = sum(finding.is_error for finding in findings)
    if as_json:
        rows = [finding._asdict() | {"is_error": finding.is_error} for finding in findings]
        print_json({"errors": errors, "warnings": len(rows) - errors, "findings": rows})
    else:
        total = f"{errors:,} error(s), {len(findings) - errors:,} warning(s)." if findings else "No faults found."
        print(*map(printable, describe(findings, None if list_all else _LISTED)), total, sep="\n")
    if errors:
        raise Exit(1)
