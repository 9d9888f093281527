"""Write the files of a NEW format version, once, when it is released: python tests/stored/make_fixtures.py

The folders of earlier versions stand for the files that users hold. They are never written again.
"""

import contextlib
import json
import logging
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

from msgspec.structs import replace
from PIL import Image

import crowsight
from crowsight.api.train import write_run
from crowsight.core.card import FORMAT_VERSION
from crowsight.models.crownet.detector import CrowNet
from crowsight.models.crownet.network import Shape
from crowsight.scenes.write import write_scenes
from crowsight.training.gate_check import Verdict

SIDES = (16, 30)


def narrow(blueprint):
    """CrowNet with few enough weights to commit."""
    return CrowNet(blueprint, Shape(widths=(8, 16, 24, 8, 8), depths=(0, 0, 1, 0, 0)))


def write_model():
    """It keeps its gate unchecked: frames this crowded would not earn one, and the format must be covered whole."""

    def keep_gate(gate, model, truth, found):
        return Verdict(replace(gate, threshold=0.05), found, "Background skipping is on, unchecked.")

    with tempfile.TemporaryDirectory() as scratch:
        scenes = write_scenes(Path(scratch, "scenes"), train=12, val=10, size=(1408, 768), sides=SIDES)
        with mock.patch("crowsight.training.finish.check_gate", keep_gate):
            write_run(scenes, Path(scratch, "run"), model=narrow, megapixels=60, device="cpu")
        shutil.copy(Path(scratch, "run", "model.safetensors"), ".")
        with Image.open(min((scenes / "val").glob("*.jpg"))) as frame:
            frame.save("frame.jpg", quality=70)
    boxes = crowsight.load_model("model.safetensors", precision="float", skip=False).predict("frame.jpg")
    rows = zip(boxes.xyxy.tolist(), boxes.scores.tolist(), boxes.labels.tolist(), strict=True)
    lines = (json.dumps([*(round(value, 3) for value in (*box, score)), label]) for box, score, label in rows)
    Path("boxes.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def write_interrupted_run():
    """Stopped by Ctrl-C in its third epoch. Its paths are relative, so none of this machine is recorded."""

    def interrupt(row):
        if row["epoch"] == 2:
            signal.raise_signal(signal.SIGINT)

    scenes = write_scenes(Path("scenes"), train=3, val=2, size=(256, 192), sides=SIDES)
    settings = {"epochs": 4, "batch_size": 2, "init": "model.safetensors", "fast_path": False, "device": "cpu"}
    with contextlib.suppress(KeyboardInterrupt):
        write_run(scenes, "run", callback=interrupt, **settings)
    Path("run", "samples.jpg").unlink()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    with contextlib.chdir(folder):
        write_model()
        write_interrupted_run()
