"""Scoring, from files to numbers, against pycocotools with tidecv.

Run `python benchmarks/evaluation.py [peers] [protocols] [scale]`; without arguments, all three parts run.
"""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import CROWSIGHT, DATA, print_table, run, seconds

import crowsight
from crowsight.core.progress import log
from crowsight.evaluation.protocols import PROTOCOLS
from crowsight.formats.results.registry import RESULT_FORMATS, write_results
from crowsight.formats.save import save_dataset

SEA = DATA / "seadronessee/instances_val.json", DATA / "seadronessee/result_all_classes.json"
DENSE = DATA / "visdrone/val-labels"
DETECTIONS = 500
FRAME = 1360, 765
OWN_FORMAT = {"coco": "coco", "voc": "voc", "voc07": "voc", "visdrone": "visdrone", "dota": "dota"}


def made_up_results(
    truth: crowsight.Dataset, count: int = DETECTIONS, seed: int = 0
) -> Iterator[tuple[crowsight.Frame, crowsight.Boxes]]:
    """Like a detector at a low threshold: three in five boxes lie around objects, and tighter ones score higher."""
    random = np.random.default_rng(seed)
    for frame, boxes in truth:
        objects = boxes[boxes.is_object]
        chosen = objects[random.integers(len(objects), size=count)]
        looseness = random.uniform(0.02, 0.4, count)
        xyxy = chosen.xyxy + random.normal(size=(count, 4)) * looseness[:, None] * np.tile(chosen.sides, 2)
        astray = random.random(count) < 0.4
        xyxy[astray] += np.tile(random.uniform(0, FRAME, (astray.sum(), 2)) - xyxy[astray, :2], 2)
        xyxy[:, 2:] = np.maximum(xyxy[:, 2:], xyxy[:, :2] + 1)
        wrong = random.random(count) < 0.15
        labels = np.where(wrong, random.integers(len(truth.names), size=count), chosen.labels)
        scores = random.random(count) * np.where(astray, 0.3, 1 - 2 * looseness)
        yield frame, crowsight.Boxes(xyxy, labels, scores, names=truth.names)


def dense_files(folder: Path, images: int) -> tuple[Path, Path]:
    """VisDrone's validation objects, repeated to this many images, and results for them: both as COCO files."""
    source = crowsight.load_dataset(DENSE)
    source = source.select_boxes(source.boxes.is_object).select(np.arange(images) % len(source))
    frames = [crowsight.Frame(f"{index}.jpg", None, *FRAME, "val", index + 1) for index in range(images)]
    truth = crowsight.Dataset(frames, source.boxes.replace(columns={}), source.frame_index)
    save_dataset(truth, folder / "labels", write_images=lambda *_: None)
    write_results(folder / "found.json", made_up_results(truth), truth.names)
    return next((folder / "labels").rglob("*.json")), folder / "found.json"


def ours(labels: Path, results: Path, **options: object) -> tuple[float, float]:
    """What the peers compute: AP and AR overall, by class, by size and by cap, and TIDE."""
    evaluation = crowsight.evaluate(labels, results, **options)
    _ = evaluation.per_class, evaluation.by_size, evaluation.recall_by_cap
    return evaluation.AP, evaluation.tide["Loc"]


def theirs(labels: Path, results: Path, cap: int) -> tuple[float, float]:
    """Each file is parsed once for both tools."""
    import tidecv
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    document, rows = json.loads(labels.read_bytes()), json.loads(results.read_bytes())
    truth, found = tidecv.Data("truth", max_dets=cap), tidecv.Data("found")
    for image in document["images"]:
        truth.add_image(image["id"], image["file_name"])
    for row in document["annotations"]:
        row.setdefault("iscrowd", 0)
        truth.add_ground_truth(row["image_id"], row["category_id"], row["bbox"])
    for row in rows:
        found.add_detection(row["image_id"], row["category_id"], row["score"], row["bbox"])
    errors = tidecv.TIDE().evaluate(truth, found)
    gains, _ = errors.fix_main_errors(), errors.fix_special_errors()

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}} | document
        coco.createIndex()
        scorer = COCOeval(coco, coco.loadRes(rows), "bbox")
        scorer.params.maxDets = [1, 10, cap]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, -1]
    return precision[precision >= 0].mean(), gains[tidecv.BoxError] / 100


def against_peers(folder: Path) -> None:
    import peers  # noqa: F401
    import tidecv  # noqa: F401 (its start-up is left out of the timing)

    def row(name: str, files: tuple[Path, Path], cap: int, repeats: int) -> list[object]:
        reference = []
        peer = seconds(lambda: reference.append(theirs(*files, cap)), repeats, warm_up=False)
        own = seconds(lambda: ours(*files, max_detections=cap), 7)
        everything = seconds(lambda: crowsight.evaluate(*files, max_detections=cap).to_dict())
        command, _ = run(*CROWSIGHT, "eval", files[0], "--results", files[1], "--max-detections", cap, "--json")
        gaps = np.abs(np.subtract(ours(*files, max_detections=cap), reference[0]))
        return [name, peer, own, f"{peer / own:.0f}x", everything, command, *(f"{gap:.0e}" for gap in gaps)]

    header = ["data", "peers, s", "ours, s", "ratio", "every breakdown, s", "whole command, s", "AP gap", "Loc gap"]
    print_table(header, [row("seadronessee", SEA, 100, 3), row("dense", dense_files(folder, 548), DETECTIONS, 1)])


def protocols(folder: Path) -> None:
    """On VisDrone's own labels, ignore regions included."""
    truth = crowsight.load_dataset(DENSE)
    files = {name: folder / f"{name}{RESULT_FORMATS[name].suffix}" for name in set(OWN_FORMAT.values())}
    for name, path in files.items():
        write_results(path, made_up_results(truth), truth.names, format=name)

    def row(protocol: str) -> tuple[str, float, float]:
        paths = files["coco"], files[OWN_FORMAT.get(protocol, "coco")]
        from_json, from_own = (
            seconds(lambda path=path: ours(DENSE, path, protocol=protocol), 3, False) for path in paths
        )
        return protocol, from_json, from_own

    rows = [row(protocol) for protocol in PROTOCOLS]
    header = ["protocol", "from COCO JSON, s", "from its own files, s", "slower one over coco"]
    print_table(header, [[*each, f"{max(each[1:]) / rows[0][1]:.2f}x"] for each in rows])


def scale(folder: Path) -> None:
    labels, results = dense_files(folder, 10_000)
    wall, memory = run(*CROWSIGHT, "eval", labels, "--results", results, "--report", folder / "report.html")
    header = ["detections", "results, MB", "whole command with report, s", "peak memory, MB", "report, MB"]
    sizes = [path.stat().st_size / 1e6 for path in (results, folder / "report.html")]
    print_table(header, [[f"{10_000 * DETECTIONS:,}", sizes[0], wall, memory, sizes[1]]])


if __name__ == "__main__":
    log.setLevel("ERROR")
    parts = {"peers": against_peers, "protocols": protocols, "scale": scale}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
        print()
