"""`crowsight.predict`: a stream of results from any source."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.settings import take_settings
from crowsight.inference.jobs.prediction import Prediction
from crowsight.inference.jobs.settings import RasterSettings, choose_threshold
from crowsight.inference.jobs.sources import Source, list_sources
from crowsight.inference.jobs.stream import Item, Predictor
from crowsight.inference.load import load_model
from crowsight.inference.model import Model

AnySource = Source | np.ndarray | Image.Image


def predict(
    model: Model | str | Path,
    source: AnySource | Iterable[AnySource],
    *,
    min_score: float | None = None,
    recall: float | None = None,
    **settings: Any,
) -> Iterator[Prediction]:
    """Yield a `Prediction` for each photo, raster and video frame, in order and in flat memory.

    `source` is a file, a folder, a pattern, a dataset, an RGB array, a PIL image, or any iterable of these.
    `settings` are the fields of `RasterSettings`, and with a model's path also those of `InferenceSettings`.
    """
    rasters = take_settings(RasterSettings, settings)
    if isinstance(model, Model) and settings:
        raise CrowsightError(f"The model is already loaded; pass {', '.join(settings)} to load_model.")
    loaded = model if isinstance(model, Model) else load_model(model, **settings)
    return Predictor(loaded, choose_threshold(loaded.card, min_score, recall), rasters).stream(_items(source))


def _items(source: AnySource | Iterable[AnySource]) -> Iterable[Item]:
    if isinstance(source, str | Path | Dataset):
        return list_sources([source]).inputs
    if isinstance(source, Image.Image) or (isinstance(source, np.ndarray) and source.ndim != 4):
        return [source]
    if isinstance(source, list | tuple) and source and all(isinstance(each, str | Path) for each in source):
        return list_sources(source).inputs  # Together, so that their names do not collide.
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise CrowsightError(f"Expected paths, a dataset, arrays or PIL images; found {type(source).__name__}.")
    return (item for each in source for item in _items(each))
