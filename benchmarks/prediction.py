"""From a file to its boxes: against YOLO26n and SAHI, with and without skipping, by runtime, and on a GPU.

python benchmarks/prediction.py RUN [--peer WEIGHTS] [--only PART ...]

The `gpu` part needs only torch, and runs only when asked for.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from timing import CROWSIGHT, DATA, print_table, run, seconds

import crowsight
from crowsight.core.threads import map_ahead
from crowsight.evaluation.score import score
from crowsight.images.read import read_image
from crowsight.inference.model import Model
from crowsight.inference.stored import read_graph

PHOTO = (5472, 3648)
Ways = dict[str, Callable[[Sequence[Path]], object]]


def oil_val() -> tuple[crowsight.Dataset, list[Path]]:
    truth = crowsight.load_dataset(DATA / "oil").split("val")
    return truth, [frame.path for frame in truth.frames]


def milliseconds(ways: Ways, paths: Sequence[Path], rounds: int = 3) -> dict[str, float]:
    """A frame's median time. The ways take turns, so that a slow spell hits all alike; the first round warms up."""
    times = [[seconds(partial(way, paths), 1, warm_up=False) for way in ways.values()] for _ in range(rounds + 1)]
    return dict(zip(ways, (1000 * np.median(times[1:], axis=0) / len(paths)).tolist(), strict=True))


def one_by_one(work: Callable[[Path], object]) -> Callable[[Sequence[Path]], object]:
    return lambda paths: [len(work(path)) for path in paths]


def streamed(model: Model) -> Callable[[Sequence[Path]], object]:
    return lambda paths: [len(boxes) for boxes in model.predict_many(paths)]


def decoded_ahead(paths: Sequence[Path]) -> object:
    return [len(pixels) for pixels in map_ahead(read_image, paths)]


def oil(arguments: argparse.Namespace) -> None:
    truth, paths = oil_val()
    options = {"default": {}, "--no-skip": {"skip": False}, "--no-skip, float": {"skip": False, "precision": "float"}}
    models = {name: crowsight.load_model(arguments.model, **settings) for name, settings in options.items()}
    single = milliseconds({name: one_by_one(model.predict) for name, model in models.items()}, paths)
    stream = milliseconds({name: streamed(model) for name, model in models.items()}, paths * 3)
    rows = [[name, single[name], stream[name], score(truth, model.detect(truth)).AP] for name, model in models.items()]
    rows.append(
        ["decoding alone", *milliseconds({"1": one_by_one(read_image), "2": decoded_ahead}, paths * 3).values(), ""]
    )
    if arguments.peer:
        from peers import yolo26_speed

        read, whole, sliced = yolo26_speed.predictors(arguments.peer, int(truth.sizes.max()), paths[:3])
        ways = {"1": one_by_one(whole), "2": lambda some: [len(whole(image)) for image in map_ahead(read, some, 1)]}
        rows.append(["YOLO26n, OpenVINO int8", *milliseconds(ways, paths[::3], 1).values(), ""])
        rows.append(["YOLO26n, SAHI", *milliseconds({"1": one_by_one(sliced)}, paths[::9], 1).values(), "", ""])
    print(models["default"].description)
    print_table(["oil val", "ms, one frame at a time", "ms a frame, streamed", "AP"], rows)


def empty_squares() -> list[np.ndarray]:
    """Every 1024 px square of `oil` val, on a grid, that holds no tank; from open water up to the busiest town."""
    squares, corners = [], np.mgrid[0:1537:768, 0:1537:768].reshape(2, -1).T
    for frame, boxes in oil_val()[0]:
        image = cv2.imread(str(frame.path))
        is_empty = (np.abs(corners[:, None] + 512 - boxes.xyxy[:, :2]).max(axis=2) > 600).all(axis=1)
        squares += [image[y : y + 1024, x : x + 1024] for x, y in corners[is_empty]]
    return sorted(squares, key=lambda square: np.abs(cv2.Laplacian(square, cv2.CV_16S)).mean())


def skipping(arguments: argparse.Namespace) -> None:
    models = [crowsight.load_model(arguments.model, skip=skip) for skip in (True, False)]
    ways = {"default": one_by_one(models[0].predict), "--no-skip": one_by_one(models[1].predict)}
    with tempfile.TemporaryDirectory() as folder:
        squares, sets = empty_squares(), {}
        for share in (0, 0.25, 0.5, 0.75, 1):
            square, path = squares[round(share * (len(squares) - 1))], Path(folder, f"{share}.jpg")
            cv2.imwrite(str(path), np.pad(square, [(0, PHOTO[1] - 1024), (0, PHOTO[0] - 1024), (0, 0)], "symmetric"))
            sets[f"empty 20-megapixel photo, texture at {share:.0%}"] = [path]
        sets["visdrone/sample"] = sorted((DATA / "visdrone/sample").rglob("*.jpg"))
        sets["hit-uav"] = sorted((DATA / "hit-uav").rglob("*.jpg"))[:60]
        ways["decoding"] = one_by_one(read_image)
        rows = [[name, *milliseconds(ways, paths, 7).values()] for name, paths in sets.items()]
    print_table(["ms a frame", *ways], rows)


def runtimes(arguments: argparse.Namespace) -> None:
    """The same graphs on one decoded frame."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    from crowsight.inference.runtime import Runner

    inputs = {"images": read_image(oil_val()[1][0]).array[None], "min_score": np.array(0.5, np.float32)}
    rows = []
    for precision in ("float", "int8"):
        graph = read_graph(arguments.model / "model.safetensors", precision).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = os.cpu_count()
        ours = partial(Runner(graph), *inputs.values())
        theirs = partial(onnxruntime.InferenceSession(graph, options).run, None, inputs)
        rows.append([precision, 1000 * seconds(ours), 1000 * seconds(theirs)])
    print_table(["ms", "OpenVINO", "ONNX Runtime"], rows)


def memory(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = *CROWSIGHT, "predict", arguments.model, DATA / "oil/val", "--out", f"{folder}/found.json"
        print_table(["seconds for `predict` on oil val", "peak MB"], [run(*command)])


def gpu(arguments: argparse.Namespace) -> None:
    truth, paths = oil_val()
    rows = []
    for precision in ("auto", "float"):
        model = crowsight.load_model(arguments.model, device="cuda", precision=precision)
        single = milliseconds({"": one_by_one(model.predict)}, paths)[""]
        stream = milliseconds({"": streamed(model)}, paths * 4)[""]
        rows.append([model.description, single, stream, score(truth, model.detect(truth)).AP])
    decoding = milliseconds({"": one_by_one(read_image)}, paths)[""], milliseconds({"": decoded_ahead}, paths * 4)[""]
    rows.append(["decoding alone", *decoding, ""])
    print_table(["oil val", "ms, one frame at a time", "ms a frame, streamed", "AP"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (oil, skipping, runtimes, memory, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a run folder trained on oil")
    parser.add_argument("--peer", type=Path, help="the weights of a YOLO26n trained on oil")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts)[:-1])
    chosen = parser.parse_args()
    for part in chosen.only:
        parts[part](chosen)
