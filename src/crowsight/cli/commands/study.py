import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from crowsight.cli.options import Device, Shard
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log
from crowsight.inference.device import require_torch


def command(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The study: datasets, arms and seeds.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for runs and report. A study in it is continued.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study and list its runs.")] = False,
    shard: Shard = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="The folder that the file's paths start from.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Only this experiment; may be repeated.")] = None,
    seed: Annotated[
        list[int] | None, Option(metavar="S", help="In place of the file's seeds; may be repeated.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A training setting for every arm: megapixels=50; may be repeated."),
    ] = None,
    device: Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Do finished runs anew.")] = False,
) -> None:
    """Run a grid of datasets, settings and seeds, and write its tables and plots.

    Example: crowsight study studies/small/crow.toml --data datasets --out runs/study
    """
    if out is None and not dry_run:
        raise CrowsightError("Give --out DIR to run the study, or --dry-run to list its runs.")
    settings = dict(map(_parse_assignment, assignments or []))
    require_torch("A study")
    from crowsight.studies.report import results_text
    from crowsight.studies.run import Study

    folder = out or file.with_suffix("")
    study = Study(file, folder, data=data, only=only or (), seeds=seed or (), device=device, settings=settings)
    if dry_run:
        print(*(runs := study.dry_run(shard)), sep="\n")
        log.info("Runs: %d.", len(runs))
        return
    results = study.run(shard, overwrite)
    print(results_text(results))
    log.info("Wrote report.html, report.md, results.csv and seeds.csv in %s.", out)
    if results.failures:
        name, message = next(iter(results.failures.items()))
        raise CrowsightError(
            f"Runs that failed: {len(results.failures)}. The same command tries them again. {name}: {message}"
        )


def _parse_assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise CrowsightError(f"--set is {text!r}; it must be NAME=VALUE, such as megapixels=50.")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # A word needs no quotes here.
        parsed = value
    return name.strip().replace("-", "_"), parsed
