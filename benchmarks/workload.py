"""Inputs of any size for `commands.py`, made from VisDrone's sample frames."""

from pathlib import Path

import av
import numpy as np
from evaluation import made_up_results
from timing import DATA

import crowsight
from crowsight.core.threads import map_ahead
from crowsight.formats.results.registry import write_results
from crowsight.formats.save import save_dataset
from crowsight.images.encode import encode
from crowsight.images.pixels import resize
from crowsight.images.read import read_frame

SIZE = 1920, 1080
STUDY = """
[datasets]
frames = { path = "coco", val = "train" }

[[experiment]]
name = "Precision"
arms = { int8 = { weights = "../model" }, tiled = { weights = "../model", eval = { tiled = true } } }
"""


def write_workload(folder: Path, frames: int) -> None:
    """A COCO dataset, two detectors' results on it, and a study. Each frame is rolled, so no two files are equal."""
    source, rng = crowsight.load_dataset(DATA / "visdrone/sample"), np.random.default_rng(0)
    pixels = [resize(read_frame(frame), *SIZE).array for frame in source.frames]
    shifts, labelled = rng.integers(SIZE, size=(frames, 2)), []
    for number, shift in enumerate(shifts):
        frame, boxes = source.frames[number % len(source)], source.boxes_of(number % len(source))
        xyxy = boxes.xyxy * np.tile(np.divide(SIZE, (frame.width, frame.height)), 2)
        xyxy += np.tile((xyxy[:, :2] + shift) // SIZE * -np.array(SIZE) + shift, 2)
        whole = boxes.replace(xyxy=xyxy.round(1), columns={})[boxes.is_object & (xyxy[:, 2:] <= SIZE).all(axis=1)]
        labelled.append((crowsight.Frame(f"{rng.bytes(8).hex()}.jpg", None, *SIZE, "train", number + 1), whole))
    truth = crowsight.Dataset.from_frames(labelled)

    def write_images(_: Path, paths: list[Path]) -> None:
        def write(number: int) -> None:
            rolled = np.roll(pixels[number % len(pixels)], shifts[number], (1, 0))
            paths[number].write_bytes(encode(rolled, ".jpg", 85))

        list(map_ahead(write, range(frames)))

    save_dataset(truth, folder / "coco", write_images=write_images)
    for seed, name in enumerate(("a.json", "b.json")):
        write_results(folder / name, made_up_results(truth, 100, seed), truth.names)
    (folder / "study.toml").write_text(STUDY)


def write_video(folder: Path) -> None:
    """A pan over the workload's first frame, with as many frames as it has."""
    dataset = crowsight.load_dataset(folder / "coco")
    first = read_frame(dataset.frames[0]).array
    with av.open(str(folder / "flight.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast"}, width=SIZE[0], height=SIZE[1])
        for number in range(len(dataset)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(first, 4 * number, 0), "rgb24")))
        container.mux(stream.encode())
