"""What a study keeps of one trial. Its tables are built from these records alone."""

import msgspec

from crowsight.core.card import FORMAT_VERSION
from crowsight.evaluation.tide import ERROR_TYPES

WHOLE = "all"
SIZES = ("small", "medium", "large")
_ACCURACIES = ("object_accuracy", "class_accuracy", "no_object_accuracy")
METRICS = ("AP", "AP50", "AP75", "AR", *(f"AP_{size}" for size in SIZES), *ERROR_TYPES, *_ACCURACIES)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    inputs: str
    """Changes with the labels that were trained on and scored, and with given weights."""
    protocol: str
    runtime: str
    scores: dict[str, dict[str, float | None]]
    """The metrics and the count of `objects`: of the whole, and of each band of relative size."""
    costs: dict[str, float | None]
    """`parameters` and `frames_a_second`; after training also `epochs`, `megapixels` and `minutes`."""
