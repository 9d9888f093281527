"""Every command and its Python call, on a small and a large input, beside the fastest peer.

python benchmarks/commands.py WORK_FOLDER [TASK ...]

The folder keeps the inputs and the two models. Every timing is of a fresh process.
"""

import compileall
import os
import shlex
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from peers import commands as peer
from timing import CROWSIGHT, print_table, run

import crowsight

LABEL_FRAMES, PIXEL_FRAMES = (50, 5000), (5, 500)
MODEL = "../model"
_SECONDS_OF_REPEATS = 6


class Task(NamedTuple):
    command: str
    call: Callable[[], peer.Work] | None
    """Like a peer's: imports, and returns the work."""
    peer: Callable[[], peer.Work] | None
    frames: tuple[int, ...]


def verb(name: str, *arguments: object, **settings: object) -> Callable[[], peer.Work]:
    return lambda: partial(getattr(crowsight, name), *arguments, **settings)


def convert() -> peer.Work:
    from crowsight.formats.save import save_dataset

    load = crowsight.load_dataset
    return lambda: save_dataset(load("coco"), "out", "yolo")


def export() -> peer.Work:
    from crowsight.inference.export import export_model

    return partial(export_model, MODEL, "out.onnx")


def predict(source: str, **settings: object) -> peer.Work:
    stream = crowsight.predict
    return lambda: [len(result.boxes) for result in stream(MODEL, source, **settings)]


def evaluate(detector: str) -> peer.Work:
    score = crowsight.evaluate
    return lambda: score("coco", detector, split="train").tide


def compare() -> peer.Work:
    both = crowsight.compare
    return lambda: both("coco", ["a.json", "b.json"], split="train", resamples=peer.RESAMPLES).to_dict()


def stats() -> peer.Work:
    measure = crowsight.stats
    return lambda: measure("coco").to_dict()


TILING = {"strategy": "tiles", "frame_scale": 0, "quality": 75}
SEARCH = f"predict {MODEL} coco/train --out out.json"
TASKS = {
    "stats": Task("stats coco", stats, peer.stats, LABEL_FRAMES),
    "check": Task("check coco", verb("check", "coco"), peer.check, LABEL_FRAMES),
    "convert": Task("convert coco --out out --format yolo", convert, peer.convert, LABEL_FRAMES),
    "subset": Task(
        "subset coco --out out --classes pedestrian,car --drop-empty",
        verb("subset", "coco", "out", classes=["pedestrian", "car"], drop_empty=True),
        peer.subset,
        LABEL_FRAMES,
    ),
    "split": Task("split coco --out out", verb("split", "coco", "out"), peer.split, LABEL_FRAMES),
    "eval --results": Task(
        "eval coco --split train --results a.json", partial(evaluate, "a.json"), peer.eval_results, LABEL_FRAMES
    ),
    "compare": Task(
        f"compare coco a.json b.json --split train --resamples {peer.RESAMPLES}", compare, peer.compare, LABEL_FRAMES
    ),
    "tile": Task(
        "tile coco --out out --strategy tiles --frame-scale 0 --quality 75",
        verb("tile", "coco", "out", **TILING),
        peer.tile,
        PIXEL_FRAMES,
    ),
    "train": Task(
        f"train coco --out out --megapixels {peer.TRAINING_MEGAPIXELS}",
        verb("train", "coco", "out", megapixels=peer.TRAINING_MEGAPIXELS),
        peer.train,
        PIXEL_FRAMES,
    ),
    "predict": Task(SEARCH, partial(predict, "coco/train"), peer.predict, PIXEL_FRAMES),
    "predict --draw": Task(f"{SEARCH} --draw out", None, peer.predict_draw, PIXEL_FRAMES),
    "predict --tiled": Task(
        f"{SEARCH} --tiled --overlap 0.2",
        partial(predict, "coco/train", tiled=True, overlap=0.2),
        peer.predict_tiled,
        PIXEL_FRAMES,
    ),
    "predict, video": Task(
        f"predict {MODEL} flight.mp4 --out out.json", partial(predict, "flight.mp4"), peer.predict_video, PIXEL_FRAMES
    ),
    "eval --model": Task(
        f"eval coco --split train --model {MODEL}", partial(evaluate, MODEL), peer.eval_model, PIXEL_FRAMES
    ),
    "study": Task("study study.toml --out out", verb("study", "study.toml", "out"), None, PIXEL_FRAMES),
    "export": Task(f"export {MODEL} --out out.onnx", export, peer.export, PIXEL_FRAMES[:1]),
    "models": Task("models", None, None, PIXEL_FRAMES[:1]),
    "demo": Task("demo --out out", None, None, PIXEL_FRAMES[:1]),
}


def prepare(work: Path, frames: int) -> None:
    """Enter the workload of this size, which is made on first use."""
    from workload import write_video, write_workload

    if not (folder := work / str(frames)).exists():
        write_workload(folder, frames)
        if frames in PIXEL_FRAMES:
            write_video(folder)
    os.chdir(folder)


def train_models(work: Path) -> None:
    """Long enough for both to find objects, whose number is a part of the time. The peer is exported too."""
    prepare(work, LABEL_FRAMES[0])
    if not Path(MODEL).exists():
        run(*CROWSIGHT, "train", "coco", "--out", MODEL, "--minutes", 2)
    if not peer.WEIGHTS.exists():
        from peers import yolo26

        slices = yolo26.write_slices(Path(peer.LABELS).resolve(), peer.IMAGES, work / "slices")
        yolo26.train(slices, work, seed=0, time=2 / 60)
    for size in (peer.FRAME, peer.SLICE):
        peer.exported(size)


def measure(*command: object) -> tuple[float, float, float]:
    """Median seconds from start to exit, peak MB, and seconds after the imports. Short runs are repeated."""
    rows = []
    while len(rows) < 5 and sum(row[0] for row in rows) < _SECONDS_OF_REPEATS:
        for old in Path().glob("out*"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        Path("seconds").write_text("nan")
        os.sync()
        rows.append([*run(*command), float(Path("seconds").read_text())])
    return tuple(map(statistics.median, zip(*rows, strict=True)))


def row(name: str, frames: int) -> list[object]:
    task, child, missing = TASKS[name], (sys.executable, __file__, "--time", name), ("", "", "")
    command, memory, _ = measure(*CROWSIGHT, *shlex.split(task.command))
    call = measure(*child, "call")[2] if task.call else ""
    script, peer_memory, peer_call = measure(*child, "peer") if task.peer else missing
    ratios = [
        f"{theirs / ours:.1f}x" if theirs and ours else "" for ours, theirs in ((command, script), (call, peer_call))
    ]
    return [f"`{name}`", frames, command, script, ratios[0], call, peer_call, ratios[1], memory, peer_memory]


def time_once(name: str, side: str) -> None:
    work = getattr(TASKS[name], side)()
    started = time.perf_counter()
    work()
    Path("seconds").write_text(str(time.perf_counter() - started))


def main(work: Path, names: list[str]) -> None:
    compileall.compile_dir(crowsight.__path__[0], quiet=1)  # As pip does for the peers.
    train_models(work)
    rows = []
    for name in names:
        for frames in TASKS[name].frames:
            prepare(work, frames)
            rows.append(row(name, frames))
            print(*rows[-1], file=sys.stderr)
    times = ["Command, s", "Peer's script, s", "Ratio", "Python call, s", "Peer's call, s", "Ratio"]
    print_table(["Task", "Frames", *times, "MB", "Peer's MB"], rows)


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        time_once(*sys.argv[2:])
    else:
        main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(TASKS))
