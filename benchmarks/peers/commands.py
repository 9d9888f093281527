"""For each of Crowsight's commands, the fastest way to do its job with other tools.

Each function imports what it needs and returns the work, which runs in the folder of a workload.
"""

import json
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Work = Callable[[], object]
LABELS, IMAGES, OUT = "coco/annotations/instances_train.json", Path("coco/train"), Path("out")
WEIGHTS = Path("../yolo26n/weights/last.pt")
FRAME, SLICE = (1088, 1920), 512
TRAINING_MEGAPIXELS, RESAMPLES = 50, 100


def stats() -> Work:
    from hotcoco import COCO

    return lambda: COCO(LABELS).stats()


def check() -> Work:
    """hotcoco reads no image, so OpenCV decodes each at an eighth of its size."""
    import cv2
    from hotcoco import COCO

    def work() -> None:
        COCO(LABELS).healthcheck()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda path: cv2.imread(str(path), cv2.IMREAD_REDUCED_GRAYSCALE_8).shape, IMAGES.iterdir()))

    return work


def convert() -> Work:
    from hotcoco import COCO

    return lambda: (COCO(LABELS).to_yolo(str(OUT / "labels")), shutil.copytree(IMAGES, OUT / "images"))


def subset() -> Work:
    from hotcoco import COCO

    return lambda: _save([COCO(LABELS).filter(cat_ids=[1, 4])])


def split() -> Work:
    from hotcoco import COCO

    return lambda: _save(COCO(LABELS).split(0.2))


def tile() -> Work:
    from sahi.slicing import slice_coco

    overlaps = {"overlap_height_ratio": 0.25, "overlap_width_ratio": 0.25}
    return lambda: slice_coco(LABELS, str(IMAGES), "tiles", str(OUT), out_ext=".jpg", **overlaps)


def eval_results() -> Work:
    from hotcoco import COCO

    return lambda: _scorer(COCO(LABELS), "a.json").tide_errors()


def compare() -> Work:
    import hotcoco

    def work() -> None:
        truth = hotcoco.COCO(LABELS)
        scorers = [_scorer(truth, name) for name in ("a.json", "b.json")]
        hotcoco.compare(*scorers, n_bootstrap=RESAMPLES), [scorer.tide_errors() for scorer in scorers]

    return work


def train() -> Work:
    """Slicing, then one pass over as many slices as make the budget."""
    from peers import yolo26

    def work() -> None:
        config = yolo26.write_slices(Path(LABELS).resolve(), IMAGES, OUT.resolve())
        slices, count = (OUT / "train.txt").read_text().splitlines(True), TRAINING_MEGAPIXELS * 10**6 // yolo26.SLICE**2
        (OUT / "train.txt").write_text("".join(slices[:count]))
        yolo26.train(config, OUT.resolve(), seed=0, epochs=max(round(count / len(slices)), 1))

    return work


def predict(source: Path = IMAGES, **options: object) -> Work:
    from ultralytics import YOLO

    def work() -> None:
        model = YOLO(exported(FRAME), task="detect")
        place = {"project": OUT.resolve(), "device": "cpu", "verbose": False}
        found = model(source, imgsz=FRAME, max_det=3000, stream=True, **place, **options)
        Path("out.json").write_text(json.dumps([result.boxes.data.tolist() for result in found]))

    return work


def predict_draw() -> Work:
    return predict(save=True)


def predict_video() -> Work:
    return predict(Path("flight.mp4"))


def predict_tiled() -> Work:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    def work() -> None:
        path = str(exported(SLICE))
        model = AutoDetectionModel.from_pretrained("ultralytics", model_path=path, device="cpu", image_size=SLICE)
        found = (get_sliced_prediction(str(path), model, SLICE, SLICE, verbose=0) for path in IMAGES.iterdir())
        Path("out.json").write_text(json.dumps([result.to_coco_predictions() for result in found], default=float))

    return work


def eval_model() -> Work:
    """Ultralytics' own `val` takes only squares, which would cost it nearly twice the pixels."""
    from hotcoco import COCO
    from ultralytics import YOLO

    def work() -> None:
        truth, model, rows = COCO(LABELS), YOLO(exported(FRAME), task="detect"), []
        ids = {image["file_name"]: image["id"] for image in truth.dataset["images"]}
        for result in model(IMAGES, imgsz=FRAME, conf=0.01, stream=True, device="cpu", verbose=False):
            for x1, y1, x2, y2, score, label in result.boxes.data.tolist():
                place = {"image_id": ids[Path(result.path).name], "bbox": [x1, y1, x2 - x1, y2 - y1]}
                rows.append(place | {"category_id": int(label) + 1, "score": score})
        _scorer(truth, rows).tide_errors()

    return work


def export() -> Work:
    from ultralytics import YOLO

    return lambda: YOLO(WEIGHTS).export(format="onnx", dynamic=True, simplify=False)


def exported(size: int | tuple[int, int]) -> Path:
    from peers.slicer import export_int8

    return export_int8(WEIGHTS.resolve(), size, sorted(IMAGES.iterdir())[:3])


def _scorer(truth: object, results: str | list[dict]) -> object:
    from hotcoco import COCOeval

    scorer = COCOeval(truth, truth.load_res(results), "bbox")
    scorer.run()
    return scorer


def _save(parts: Iterable) -> None:
    """Crowsight writes a dataset that stands alone, so the images are copied here too."""
    for number, part in enumerate(parts):
        (folder := OUT / str(number)).mkdir(parents=True)
        part.save(str(folder / "labels.json"))
        for image in part.load_imgs(part.get_img_ids()):
            shutil.copyfile(IMAGES / image["file_name"], folder / image["file_name"])
