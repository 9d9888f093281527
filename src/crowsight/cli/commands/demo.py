import time
from pathlib import Path
from typing import Annotated

from typer import Option

from crowsight.cli.options import Device, Overwrite
from crowsight.core.files import check_free


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for scenes, model and pictures.")] = Path(
        "crowsight-demo"
    ),
    minutes: Annotated[float, Option(metavar="M", min=0.01, help="Time to draw the scenes and train.")] = 1.75,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Draw aerial scenes, then train, detect and score on them.

    Takes about two minutes and downloads nothing.

    Example: crowsight demo --out my-demo
    """
    started = time.monotonic()
    check_free(out, overwrite)
    from crowsight.api.evaluate import evaluate
    from crowsight.api.job import JobSettings, run_job
    from crowsight.api.job_outputs import Outputs
    from crowsight.api.train import write_run
    from crowsight.reports.evaluation_text import evaluation_text
    from crowsight.scenes.write import write_scenes

    scenes, run, pictures, report = (out / name for name in ("scenes", "run", "pictures", "report.html"))
    write_scenes(scenes, overwrite=overwrite)
    write_run(scenes, run, minutes=minutes, pretrained=False, device=device, overwrite=overwrite, started=started)
    outputs = Outputs(out / "found.json", draw=pictures, overwrite=overwrite)
    run_job(run, [str(scenes / "val")], outputs, JobSettings(inference={"device": device}))
    print(evaluation_text(evaluate(scenes, run, report=report, overwrite=overwrite, device=device)))
    print(f"\nLook at the pictures in {pictures} and open {report}.")
    print("For your own images: crowsight train YOUR_DATA --out runs/first --minutes 10")
