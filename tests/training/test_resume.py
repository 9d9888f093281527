"""A run that is stopped in any way goes on to the same weights."""

import errno
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

import crowsight
from crowsight.api.train import write_run
from crowsight.core.model_file import read_arrays, read_record
from crowsight.formats.save import save_dataset
from crowsight.formats.tree import Tree
from crowsight.training.data import prepare_data
from crowsight.training.learner import Learner
from crowsight.training.run_folder import RunFolder
from crowsight.training.state import State
from crowsight.training.team import Team

SETTINGS = {
    "epochs": 3,
    "batch_size": 6,
    "tile_size": 96,
    "overlap": 0,
    "device": "cpu",
    "fast_path": False,
    "keep_every": 1,
    "average": True,
    "hard_background": True,
}

CFG = """[net]
width=64
height=64
[convolutional]
filters=6
size=1
stride=8
activation=linear
[yolo]
anchors=20,20
classes=1
"""

KILLED_WHILE_SAVING = f"""
import os, signal, sys
from pathlib import Path
from crowsight.api.train import write_run
from crowsight.training import loop

loop._SECONDS_BETWEEN_CHECKPOINTS = 0
replace, saves = Path.replace, []

def die_before_the_rename(scratch, target):
    saves.extend([target] * (target.name == "resume.safetensors"))
    if len(saves) == 9:
        scratch.write_bytes(scratch.read_bytes()[:1000])
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(scratch, target)

Path.replace = die_before_the_rename
write_run(sys.argv[1], sys.argv[2], **{SETTINGS})
"""


@pytest.fixture(scope="module")
def unbroken(dataset, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    write_run(dataset, run, **SETTINGS)
    return run


def assert_same_weights(run, other):
    for file in ("model.safetensors", "resume.safetensors"):
        np.testing.assert_equal(read_arrays(run / file), read_arrays(other / file))


def signal_at_step(monkeypatch, step, number):
    learn = Learner.step

    def interrupted(self, batches, rate, steps_done):
        if steps_done == step:
            os.kill(os.getpid(), number)
        return learn(self, batches, rate, steps_done)

    monkeypatch.setattr(Learner, "step", interrupted)


def test_kill_in_the_middle_of_a_save(scenes, unbroken, tmp_path, start_program):
    program = start_program(KILLED_WHILE_SAVING, scenes, tmp_path)
    errors = program.communicate()[1]
    assert program.returncode == -signal.SIGKILL, errors
    write_run(scenes, tmp_path, resume=True)
    assert_same_weights(tmp_path, unbroken)
    assert not list(tmp_path.glob(".partial*"))


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 1), (signal.SIGTERM, 9)])
def test_a_signal_saves_first_and_leaves_a_usable_model(dataset, unbroken, tmp_path, monkeypatch, number, step):
    signal_at_step(monkeypatch, step, number)
    previous = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_run(dataset, tmp_path, **SETTINGS)
    finally:
        signal.signal(number, previous)
    assert crowsight.load_model(tmp_path).predict(dataset.frames[0].path, min_score=0.005).names == dataset.names
    write_run(dataset, tmp_path, resume=True, **SETTINGS)
    assert_same_weights(tmp_path, unbroken)


def test_a_full_disk_keeps_the_last_checkpoint(dataset, unbroken, tmp_path):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        write_run(dataset, tmp_path, callback=lambda _: patch.setattr("os.fsync", no_space), **SETTINGS)
    write_run(dataset, tmp_path, resume=True)
    assert_same_weights(tmp_path, unbroken)


def test_changed_settings_or_data_are_refused(dataset, unbroken):
    assert RunFolder(unbroken).read_record().settings["mosaic"] is False
    write_run(dataset, unbroken, resume=True, mosaic=False, seed=0)
    with pytest.raises(crowsight.CrowsightError, match="--epochs was 3 and is now 4"):
        write_run(dataset, unbroken, resume=True, epochs=4)
    moved = replace(dataset, boxes=dataset.boxes.replace(xyxy=dataset.boxes.xyxy + 1))
    with pytest.raises(crowsight.CrowsightError, match="images or labels differ"):
        write_run(moved, unbroken, resume=True)


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_a_second_command_on_the_folder_is_refused(dataset, unbroken, flag):
    with RunFolder(unbroken).lock(), pytest.raises(crowsight.CrowsightError, match="Another command"):
        write_run(dataset, unbroken, **{flag: True}, **SETTINGS)
    assert (unbroken / "model.safetensors").exists()


def test_a_signal_is_not_lost_while_the_ranks_agree(dataset, tmp_path, monkeypatch):
    def signalled_meanwhile(self, *values):
        monkeypatch.undo()
        os.kill(os.getpid(), signal.SIGINT)
        return list(values)

    monkeypatch.setattr(Team, "highest", signalled_meanwhile)
    with pytest.raises(KeyboardInterrupt):
        write_run(dataset, tmp_path, **SETTINGS)
    assert read_record(tmp_path / "resume.safetensors", State).steps == 2


def test_the_same_command_resumes_a_network_from_a_cfg(dataset, tmp_path, monkeypatch):
    cfg, run = tmp_path / "mine.cfg", tmp_path / "run"
    cfg.write_text(CFG)
    settings = SETTINGS | {"model": cfg, "epochs": 1, "hard_background": False}
    signal_at_step(monkeypatch, 0, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        write_run(dataset, run, **settings)
    monkeypatch.undo()
    write_run(dataset, run, resume=True, **settings)
    weights = read_arrays(run / "model.safetensors")
    (run / "resume.safetensors").unlink()  # As if killed before the first checkpoint.
    (run / "run.json").write_text((run / "run.json").read_text().replace('"finished": true', '"finished": false'))
    write_run(dataset, run, resume=True)
    np.testing.assert_equal(read_arrays(run / "model.safetensors"), weights)


def test_a_run_inside_its_dataset_does_not_become_data(dataset, tmp_path, monkeypatch):
    save_dataset(dataset.select(range(3)), tmp_path / "data", "yolo")
    monkeypatch.setattr(Learner, "step", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_run(tmp_path / "data", tmp_path / "data" / "runs" / "first", **SETTINGS)
    assert len(Tree(tmp_path / "data").images) == 3


def test_a_run_that_appears_while_the_images_are_checked_is_not_replaced(dataset, unbroken, tmp_path, monkeypatch):
    def meanwhile(*arguments):
        shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
        return prepare_data(*arguments)

    monkeypatch.setattr("crowsight.training.job.prepare_data", meanwhile)
    with pytest.raises(crowsight.CrowsightError, match="Another command"):
        write_run(dataset, tmp_path, **SETTINGS)
    assert_same_weights(tmp_path, unbroken)
