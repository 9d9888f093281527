"""Several processes under torchrun."""

import csv

import numpy as np

from crowsight.api.train import write_run
from crowsight.core.model_file import read_arrays

SETTINGS = {
    "epochs": 2,
    "batch_size": 4,
    "tile_size": 96,
    "overlap": 0,
    "device": "cpu",
    "fast_path": False,
    "mixed_precision": False,
    "optimizer": "sgd",
}
PROGRAM = f"""
import sys
from crowsight.api.train import write_run

write_run(sys.argv[1], sys.argv[2], **{SETTINGS})
"""
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2)


def test_two_processes_learn_what_one_does(scenes, tmp_path, start_program, monkeypatch):
    from crowsight.training.order import deal

    program = start_program(PROGRAM, scenes, tmp_path / "two", launcher=TORCHRUN)
    errors = program.communicate(timeout=300)[1]
    assert program.returncode == 0, errors

    # One process that takes, in each step, the two batches that the ranks took.
    def in_pairs(batches, *_):
        return [[batch for pair in zip(*deal(batches, 2, 1), strict=True) for batch in pair]]

    monkeypatch.setattr("crowsight.training.loop.deal", in_pairs)
    write_run(scenes, tmp_path / "one", accumulate=2, **SETTINGS)
    write_run(scenes, tmp_path / "untrained", learning_rate=0, accumulate=2, **SETTINGS)
    one, two, untrained = (read_arrays(tmp_path / run / "resume.safetensors") for run in ("one", "two", "untrained"))
    for name in [name for name in one if name.endswith("conv.weight")]:
        assert np.linalg.norm(two[name] - one[name]) <= 0.1 * np.linalg.norm(one[name] - untrained[name]), name
    rows = [list(csv.DictReader((tmp_path / run / "metrics.csv").read_text().splitlines())) for run in ("one", "two")]
    assert [row["megapixels"] for row in rows[0]] == [row["megapixels"] for row in rows[1]]
