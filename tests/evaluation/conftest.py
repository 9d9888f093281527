import json

import numpy as np
import pytest

from crowsight import Boxes, Dataset, Frame


@pytest.fixture(scope="session")
def case():
    """Labels and results from rows of (frame, label, corners, ignore kind) and (frame, label, corners, score)."""

    def build(objects, detections, size=(200, 200), **fields):
        count = max(row[0] for row in (*objects, *detections)) + 1
        frames = [Frame(f"{index}.jpg", None, *size) for index in range(count)]

        def dataset(rows, last, **fields):
            frame, labels, corners, values = ([row[column] for row in rows] for column in range(4))
            return Dataset(frames, Boxes(corners, labels, names=("a", "b"), **{last: values}), frame, **fields)

        return dataset(objects, "ignore", **fields), dataset(detections, "scores", format="results")

    return build


@pytest.fixture(scope="session")
def random_files(tmp_path_factory):
    """COCO labels and results with crowds, empty images, tied scores, and IoUs that lie exactly on thresholds."""
    folder = tmp_path_factory.mktemp("random")

    def write(seed):
        random = np.random.default_rng(seed)
        # A coarse grid makes ties common; its step of 10.1 has no exact float32.
        step = random.choice([8, 10.1, 16])

        def box(most=8):
            return (np.r_[random.integers(0, 8, 2), random.integers(1, most + 1, 2)] * step).round(1)

        images = [{"id": int(n), "file_name": f"{n}.jpg", "width": 300, "height": 300} for n in random.permutation(7)]
        labels, results = [], []
        for image in images[:6]:
            for category in [1, 2, 5, *random.choice([1, 2, 5], random.integers(6))] * (image is not images[1]):
                bbox, crowd = box(), image is not images[0] and random.random() < 0.15
                row = {"image_id": image["id"], "category_id": int(category), "bbox": bbox.tolist()}
                area = float(bbox[2] * bbox[3] * random.choice([1, 0.6]))
                labels.append(row | {"id": len(labels) + 1, "iscrowd": int(crowd), "area": area})
                for _ in range(random.integers(4) * (image is not images[2])):
                    moved = np.maximum(bbox + random.choice([-1, 0, 0, 0, 1], 4) * step, step).round(1)
                    called = category if random.random() < 0.8 else random.choice([1, 2, 5])
                    results.append(row | {"category_id": int(called), "bbox": moved.tolist()})
            results += [{"image_id": image["id"], "category_id": 1, "bbox": box(4).tolist()} for _ in range(2)]
        results = [results[i] | {"score": int(random.integers(1, 12)) / 12} for i in random.permutation(len(results))]
        categories = [{"id": each, "name": f"class {each}"} for each in (1, 2, 5, 9)]
        document = {"info": {}, "images": images, "annotations": labels, "categories": categories}
        (folder / "labels.json").write_text(json.dumps(document))
        (folder / "found.json").write_text(json.dumps(results))
        return folder / "labels.json", folder / "found.json"

    return write
