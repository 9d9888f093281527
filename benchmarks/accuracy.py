"""AP for equal training time, against YOLO26n on SAHI's slices. Each arm takes its minutes, so the whole takes an hour.

python benchmarks/accuracy.py WORK_FOLDER [ARM ...]

Results are kept in the folder, and an arm that is there is not run again.
"""

import json
import sys
from pathlib import Path

from timing import CROWSIGHT, DATA, print_table, run

import crowsight
from crowsight.formats.save import save_dataset
from crowsight.scenes.write import write_scenes

ARMS = {
    "oil": ("oil", 10),
    "oil-3-minutes": ("oil", 3),
    "hit-uav": ("hit-uav", 10),
    "large-objects": ("scenes", 3),
    "peer-oil": ("oil", 10),
    "peer-hit-uav": ("hit-uav", 10),
}


def ours(data: Path, out: Path, minutes: float, seed: int) -> dict[str, float]:
    seconds, megabytes = run(
        *CROWSIGHT, "train", data, "--out", out, "--minutes", minutes, "--seed", seed, "--overwrite"
    )
    scores = crowsight.evaluate(data, out, protocol="coco")
    return {"AP": scores.AP, "AP50": scores.AP50, "minutes": seconds / 60, "MB": megabytes}


def peer(data: Path, out: Path, minutes: float, seed: int) -> dict[str, float]:
    from peers import yolo26

    dataset, weights = crowsight.load_dataset(data), out / "yolo26n" / "weights" / "last.pt"
    if not weights.exists():
        train = dataset.split("train")
        save_dataset(train.select_boxes(train.boxes.is_object), out / "coco", overwrite=True)
        slices = yolo26.write_slices(out / "coco/annotations/instances_train.json", out / "coco/train", out / "slices")
        yolo26.train(slices, out, seed, time=minutes / 60)
    val = dataset.split("val")
    ways = [crowsight.evaluate(val, detect(weights, val), protocol="coco") for detect in yolo26.WAYS_TO_DETECT]
    print("The peer's AP on whole frames and on slices:", *(f"{scores.AP:.3f}" for scores in ways), file=sys.stderr)
    best = max(ways, key=lambda scores: scores.AP)
    return {"AP": best.AP, "AP50": best.AP50, "minutes": minutes}


def main(work: Path, arms: list[str], seed: int = 0) -> None:
    rows = []
    for arm in arms:
        (name, minutes), result = ARMS[arm], work / f"{arm}.json"
        if not result.exists():
            data = DATA / name
            if name == "scenes":
                data = write_scenes(work / name, train=48, val=16, size=(2048, 1536), sides=(60, 300), overwrite=True)
            measure = peer if arm.startswith("peer") else ours
            result.write_text(json.dumps(measure(data, work / arm, minutes, seed)))
        figures = json.loads(result.read_text())
        rows.append([arm, *(figures.get(column, "") for column in ("AP", "AP50", "minutes", "MB"))])
    print_table(["Arm", "AP", "AP50", "Minutes", "Peak MB"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(ARMS))
