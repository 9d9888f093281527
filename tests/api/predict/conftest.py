import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from crowsight.core.card import ModelCard
from crowsight.inference.fast_path import Traits
from crowsight.inference.model import Model
from crowsight.inference.settings import InferenceSettings


class Blobs:
    """A perfect network for bright rectangles: red is class 0 and green class 1, and brightness is the score."""

    traits = Traits(size_divisor=32, nms_iou=None, vote_iou=None, multiplications=1, values=1)
    description, batch_pixels, max_pixels, most_lanes = "blobs", 1, 10**8, 1

    def __init__(self):
        self.calls, self.dies_at = 0, None

    def __call__(self, images, min_score, lanes):
        if self.calls == self.dies_at:
            raise KeyboardInterrupt
        self.calls += 1
        rows = [
            [x, y, x + w, y + h, image[y : y + h, x : x + w, label].max() / 255, label, index]
            for index, image in enumerate(images)
            for label in (0, 1)
            for x, y, w, h, _ in cv2.connectedComponentsWithStats(image[..., label] // 128)[2][1:]
        ]
        rows = np.array(rows, np.float32).reshape(-1, 7)
        return rows[rows[:, 4] >= min_score]


class Survey:
    """Runs `predict` in an empty folder, with the perfect network as its model."""

    def __init__(self, cli):
        self._cli, self.network, self.card = cli, Blobs(), {}

    def model(self, path=None, **settings):
        curve = ((0.5, 0.9), (0.9, 0.6))
        card = ModelCard(architecture="blobs", names=("boat", "=buoy"), recall_curve=curve, **self.card)
        return Model(card, self.network, InferenceSettings(**settings))

    def __call__(self, *arguments):
        return self._cli("predict", "model", *arguments)

    def rows(self, *arguments):
        outcome = self(*arguments, "--out", "found.json", "--overwrite")
        assert outcome.status == 0, outcome.err
        return json.loads(Path("found.json").read_text())

    @staticmethod
    def scene(boxes, size=(96, 64), colour=(255, 0, 0)):
        image = np.full((size[1], size[0], 3), 20, np.uint8)
        for x1, y1, x2, y2 in boxes:
            image[y1:y2, x1:x2] = colour
        return image

    def photo(self, name, boxes=((10, 20, 20, 30),), **look):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(cv2.imencode(".png", self.scene(boxes, **look)[..., ::-1])[1].tobytes())


@pytest.fixture
def survey(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").touch()
    survey = Survey(cli)
    monkeypatch.setattr("crowsight.api.job.load_model", survey.model)
    return survey
