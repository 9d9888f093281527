"""Whatever stops a command, nothing that existed is lost, and no partial output looks whole."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import rasterio
from affine import Affine

from crowsight import Boxes, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.files import atomic_folder, write_file
from crowsight.formats.gis.write import write_layer
from crowsight.scenes.write import write_scenes
from crowsight.training.run_folder import RunFolder, RunRecord

resource = pytest.importorskip("resource")

FOLDER_COMMANDS = ["convert data --format yolo", "subset data --max-images 3", "split data", "tile data"]
STOPPED_WHILE_COPYING = """
import os, shutil, sys
from crowsight.cli.app import main
copy = shutil.copyfile
shutil.copyfile = lambda *paths: (copy(*paths), os.kill(os.getpid(), int(sys.argv[1])))
main(sys.argv[2:])
"""


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("data") / "scenes", train=3, val=2, size=(160, 128))


@pytest.fixture(autouse=True)
def beside_the_data(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "data")


def contents(folder="."):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


@contextmanager
def full_disk(room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "command", [*(f"{command} --out out" for command in FOLDER_COMMANDS), "stats data --report out.html"]
)
def test_a_full_disk_leaves_the_earlier_output(cli, command):
    assert cli(*command.split()).status == 0
    before = contents()
    with full_disk(1000):
        outcome = cli(*command.split(), "--overwrite")
    assert outcome.status == 1 and f"Error: {command.split()[-1]}: File too large" in outcome.err
    assert contents() == before and not list(Path().glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_command_leaves_the_earlier_output_and_the_next_one_clears_up(cli, number):
    command = ["convert", "data", "--out", "out", "--overwrite", "--format"]
    cli(*command, "voc")
    before = contents("out")
    assert subprocess.run([sys.executable, "-c", STOPPED_WHILE_COPYING, str(number.value), *command, "yolo"]).returncode
    assert contents("out") == before and bool(list(Path().glob(".*"))) == (number == signal.SIGKILL)
    assert cli(*command, "yolo").status == 0
    assert sorted(map(str, Path().iterdir())) == ["data", "out"]


@pytest.mark.parametrize("command", FOLDER_COMMANDS)
def test_overwrite_replaces_an_earlier_output_and_keeps_all_else(cli, command):
    cli(*command.split(), "--out", "fresh")
    cli("convert", "data", "--out", "out", "--format", "voc")
    own = {"notes.txt": b"mine", "Annotations/notes.md": b"mine", "thesis/figure.jpg": b"mine"}
    for name, content in own.items():
        Path("out", name).parent.mkdir(exist_ok=True)
        Path("out", name).write_bytes(content)
    for _ in range(2):
        assert cli(*command.split(), "--out", "out", "--overwrite").status == 0
        assert contents("out") == contents("fresh") | own


@pytest.mark.parametrize("is_link", [False, True])
def test_an_output_never_mixes_with_other_images(cli, is_link):
    shutil.copytree("data/train", "mine")
    Path("mine/holiday.jpg").touch()
    Path("out").mkdir()
    Path("out/train").symlink_to("../mine") if is_link else shutil.copytree("mine", "out/train")
    before = contents()
    outcome = cli("convert", "data", "--out", "out", "--format", "coco", "--overwrite")
    assert "would mix" in outcome.err and contents() == before


@pytest.mark.parametrize("out", ["data", "data/train", "data/annotations", ".", "link"])
@pytest.mark.parametrize("command", FOLDER_COMMANDS)
def test_overwrite_never_replaces_the_input(cli, command, out):
    Path("link").symlink_to("data")
    before = contents("data")
    assert cli(*command.split(), "--out", out, "--overwrite").status == 1
    assert contents("data") == before


def test_a_report_never_replaces_labels(cli):
    assert cli("stats", "data", "--report", "data/annotations/instances_val.json", "--overwrite").status == 1


def test_a_mounted_volume_is_filled_and_not_renamed(cli, monkeypatch):
    (out := Path("out").absolute()).mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path) == out)
    inode = out.stat().st_ino
    assert cli("convert", "data", "--out", "out", "--format", "yolo").status == 0
    assert out.stat().st_ino == inode and (out / "data.yaml").exists() and not list(out.glob(".partial*"))


def test_two_commands_never_write_one_folder():
    with atomic_folder(Path("out")), pytest.raises(CrowsightError, match="Another command"), atomic_folder(Path("out")):
        pass


@pytest.mark.parametrize("suffix", [".geojson", ".shp"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_layer_that_lacks_room_for_its_last_bytes_replaces_nothing(suffix):
    place = {"crs": "EPSG:32617", "transform": Affine(1, 0, 500_000, 0, -1, 4_000_000)}
    rasterio.open("a.tif", "w", "GTiff", 64, 64, 1, dtype="uint8", **place).close()
    results = [(Frame("a.tif", Path("a.tif"), 64, 64), Boxes([[n, n, n + 5, n + 5] for n in range(40)], names=["a"]))]
    write_layer(Path(f"out/a{suffix}"), results)
    before = contents("out")
    with full_disk(max(map(len, before.values())) - 20), pytest.raises(CrowsightError, match="could not be written"):
        write_layer(Path(f"out/a{suffix}"), results)
    assert contents("out") == before


def test_a_replaced_model_is_kept_until_the_new_run_has_finished():
    folder = RunFolder(Path("run"))
    record = RunRecord(settings={}, processes=1, data="", fingerprint="", held_out=[], versions={})
    for model in (b"a week of training", b"a run that was killed"):
        write_file(folder.model, model)
        folder.start(record)
        assert folder.replaced.read_bytes() == b"a week of training" and not folder.model.exists()
    folder.mark_finished()
    assert not folder.replaced.exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert data --format coco --out labels.json", "a dataset is a folder"),
        ("stats images", "the folder above"),
        ("predict best.pt data --out found.json", "another tool's"),
        ("predict resume.safetensors data --out found.json", "the run's folder"),
    ],
)
def test_a_near_miss_is_told_what_was_meant(cli, command, message):
    shutil.copytree("data/val", "images")
    Path("best.pt").touch()
    Path("resume.safetensors").touch()
    assert message in cli(*command.split()).err
