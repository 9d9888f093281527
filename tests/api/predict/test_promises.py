"""What holds in every mode of inference."""

import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import rasterio

from crowsight import Boxes, Dataset, Frame, evaluate
from crowsight.inference import raster as windows
from crowsight.inference.raster import detect_raster

OBJECTS = [(x, x // 2, x + 24, x // 2 + 24) for x in range(8, 600, 48)]
MODES = [{}, {"max_side": 320}, {"tiled": True, "tile_size": 128}, {"grid": "3x2"}, {"tiled": True, "max_side": 320}]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_mode_is_scored_on_the_original_frames(survey, mode):
    survey.photo("a.png", OBJECTS, size=(640, 384))
    truth = Dataset.from_frames([(Frame("a.png", Path("a.png"), 640, 384), Boxes(OBJECTS, names=["boat"]))])
    scores = evaluate(truth, survey.model(**mode)).to_dict()
    assert (scores["protocol"], scores["images"], scores["detections"], scores["AP"]) == ("coco", 1, len(OBJECTS), 1)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_output_does_not_depend_on_the_clock(survey, monkeypatch, mode):
    image = survey.scene(OBJECTS, (640, 384))
    usual, hours = survey.model(**mode).predict(image), itertools.count(0.0, 3600)
    with monkeypatch.context() as patch:
        for clock in ("time", "monotonic", "perf_counter"):
            patch.setattr(f"time.{clock}", hours.__next__)
        slow = list(survey.model(**mode).predict_many([image] * 3))
    assert [boxes.xyxy.tolist() for boxes in slow] == [usual.xyxy.tolist()] * 3 and len(usual) == len(OBJECTS)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("tiled", [False, True])
def test_memory_does_not_grow_with_the_raster(survey, monkeypatch, tiled):
    for name, value in {"_WINDOW_SIDE": 512, "_SWATH_BYTES": 2**20, "_STRIPED_SWATH_BYTES": 2**21}.items():
        monkeypatch.setattr(windows, name, value)
    monkeypatch.setattr("crowsight.core.threads.core_count", lambda: 1)
    with rasterio.open("a.tif", "w", "GTiff", 4096, 4096, 3, dtype=np.uint8, tiled=tiled, sparse_ok=True):
        pass
    model = survey.model()
    tracemalloc.start()
    try:
        detect_raster(model, Path("a.tif"), 0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert survey.network.calls > 64 and peak < 4096 * 4096 * 3 / 3


def test_results_never_replace_the_labels(survey):
    survey.photo("data/a.png")
    Path("data/labels.csv").write_text(labels := "image_path,xmin,ymin,xmax,ymax,label\na.png,1,1,9,9,boat\n")
    assert survey("data", "--out", "data/labels.csv", "--overwrite").status == 1
    assert Path("data/labels.csv").read_text() == labels
