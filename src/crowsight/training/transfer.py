"""Fine-tuning: carrying a model's weights over to other classes and bands."""

from collections.abc import Sequence

import torch

from crowsight.core.names import join_names
from crowsight.models.detector import Detector


def transfer(source: Detector, source_names: Sequence[str], target: Detector, names: Sequence[str]) -> list[str]:
    """Copy all that fits into `target`, of the same architecture. Returns the classes that the two share."""
    shared = {label: old for label, old in enumerate(join_names(names, source_names).tolist()) if old >= 0}
    kernels = {key for key, parameter in target.named_parameters() if parameter.ndim == 4}
    old_weights, old_rows, new_rows = source.state_dict(), source.class_rows(), target.class_rows()
    for key, weight in target.state_dict().items():
        old = old_weights.get(key)
        if old is None:
            continue
        if key in new_rows and old.shape[1:] == weight.shape[1:]:
            for label, old_label in (shared | {-1: -1}).items():
                weight[new_rows[key] == label] = old[old_rows[key] == old_label]
        elif old.shape == weight.shape:
            weight.copy_(old)
        elif key in kernels and old.shape[0] == weight.shape[0] and old.shape[2:] == weight.shape[2:]:
            # The first convolution, with other bands: repeat its filters, keeping their sum.
            weight.copy_(old[:, torch.arange(weight.shape[1]) % old.shape[1]] * old.shape[1] / weight.shape[1])
    return [names[label] for label in shared]
