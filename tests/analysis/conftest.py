import json

import numpy as np
import pytest
from PIL import Image

from crowsight import Boxes, Dataset, Frame


@pytest.fixture(scope="session")
def labelled():
    """Build a dataset of 100 px frames from `{file name: [label or (label, side), ...]}`."""

    def build(frames, names=("a", "b", "c"), **fields):
        pairs = []
        for name, objects in frames.items():
            labels, sides = np.reshape([item if isinstance(item, tuple) else (item, 10) for item in objects], (-1, 2)).T
            corners = np.arange(len(labels))[:, None] + sides[:, None] * [0, 0, 1, 1]
            pairs.append((Frame(name, None, 100, 100, **fields), Boxes(corners, labels, names=names)))
        return Dataset.from_frames(pairs, names)

    return build


@pytest.fixture
def coco_folder(tmp_path):
    """Write `{split: {file name: [[x, y, w, h] or [x, y, w, h, category id], ...]}}` with distinct 64 x 48 images."""

    def write(splits, names=("car", "boat")):
        root, rng = tmp_path / "data", np.random.default_rng(0)
        (root / "annotations").mkdir(parents=True)
        for split, frames in splits.items():
            (root / split).mkdir()
            for name in frames:
                Image.fromarray(rng.integers(0, 256, (48, 64, 3), np.uint8)).save(root / split / name)
            document = {
                "images": [{"id": n, "file_name": name, "width": 64, "height": 48} for n, name in enumerate(frames)],
                "annotations": [
                    {"image_id": n, "bbox": box[:4], "category_id": [*box, 1][4]}
                    for n, boxes in enumerate(frames.values())
                    for box in boxes
                ],
                "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
            }
            (root / "annotations" / f"instances_{split}.json").write_text(json.dumps(document))
        return root

    return write
