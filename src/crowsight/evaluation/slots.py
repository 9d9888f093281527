"""The YOLOv3 study's three accuracies, from a YOLO model's own count of its anchor slots."""

from dataclasses import dataclass

import numpy as np

from crowsight.evaluation.counts import share


@dataclass(frozen=True)
class Slots:
    per_box: np.ndarray
    """For each labelled box: the slots that it claims, those of them that see an object, and those with its class."""
    negative: int
    """The slots that no object claims or nearly claims."""
    quiet: int
    """The negative slots that see no object."""

    def accuracies(self, rows: np.ndarray | slice = slice(None)) -> dict[str, float | None]:
        """Over the slots of these boxes."""
        claimed, seeing, right = self.per_box[rows].sum(axis=0)
        return {"object_accuracy": share(seeing, claimed), "class_accuracy": share(right, claimed)}

    def overall(self) -> dict[str, float | None]:
        return self.accuracies() | {"no_object_accuracy": share(self.quiet, self.negative)}
