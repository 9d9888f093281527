"""Runs the Ultralytics commands of docs/other-trainers.md on a few generated scenes, from scratch and briefly."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import peers  # noqa: F401

from crowsight.scenes.write import write_scenes

_SHORTER = {"yolo26n.pt": "yolo26n.yaml epochs=6 nbs=16 warmup_epochs=0 plots=False", "imgsz=2560": "imgsz=1280"}

guide = (Path(__file__).parents[1] / "docs" / "other-trainers.md").read_text()
programs = {
    "crowsight": "from crowsight.cli.app import main; main()",
    "yolo": "from ultralytics.cfg import entrypoint as e; e()",
}
with tempfile.TemporaryDirectory() as work:
    os.chdir(work)
    write_scenes("survey", train=4, val=2)
    for line in re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)[0].splitlines():
        for long, short in _SHORTER.items():
            line = line.replace(long, short)
        program, *arguments = shlex.split(line)
        subprocess.run([sys.executable, "-c", programs[program], *arguments], check=True)
