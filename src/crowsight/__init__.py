"""Find small objects in big images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that a program pays only for the verbs it calls.
_HOMES = {
    "Boxes": "core.boxes",
    "Ignore": "core.boxes",
    "Dataset": "core.dataset",
    "Frame": "core.dataset",
    "CrowsightError": "core.errors",
    "load_dataset": "formats.load",
    "crow": "tiling.plan",
    "train": "api.train",
    "Model": "inference.model",
    "load_model": "inference.load",
    "predict": "api.predict",
    "detect_tiled": "inference.tiled",
    "evaluate": "api.evaluate",
    "compare": "api.evaluate",
    "stats": "api.datasets",
    "check": "analysis.check",
    "subset": "api.datasets",
    "split": "api.datasets",
    "tile": "api.datasets",
    "study": "studies.run",
}

if TYPE_CHECKING:
    from crowsight.analysis.check import check as check
    from crowsight.api.datasets import split as split
    from crowsight.api.datasets import stats as stats
    from crowsight.api.datasets import subset as subset
    from crowsight.api.datasets import tile as tile
    from crowsight.api.evaluate import compare as compare
    from crowsight.api.evaluate import evaluate as evaluate
    from crowsight.api.predict import predict as predict
    from crowsight.api.train import train as train
    from crowsight.core.boxes import Boxes as Boxes
    from crowsight.core.boxes import Ignore as Ignore
    from crowsight.core.dataset import Dataset as Dataset
    from crowsight.core.dataset import Frame as Frame
    from crowsight.core.errors import CrowsightError as CrowsightError
    from crowsight.formats.load import load_dataset as load_dataset
    from crowsight.inference.load import load_model as load_model
    from crowsight.inference.model import Model as Model
    from crowsight.inference.tiled import detect_tiled as detect_tiled
    from crowsight.studies.run import study as study
    from crowsight.tiling.plan import crow as crow
else:  # Hidden from type checkers, which would otherwise accept any misspelt name.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'crowsight' has no attribute {name!r}")
        return getattr(import_module(f"crowsight.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
