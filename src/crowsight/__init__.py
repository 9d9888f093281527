"""Find small objects in big images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crowsight.core.boxes import Boxes as Boxes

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
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crowsight' has no attribute {name!r}")
    return getattr(import_module(f"crowsight.{_HOMES[name]}"), name)
