"""Joining a detector's classes to a dataset's, by name."""

from collections.abc import Iterable, Sequence

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.names import join_names


def no_common_class(owner: object, names: Iterable[str], truth: Dataset) -> CrowsightError:
    return CrowsightError(
        f"{owner} has no class in common with {truth.source or 'the dataset'}. Its classes are {some(names)}; "
        f"the dataset's are {some(truth.names)}. Classes are joined by name."
    )


def category_ids_for(names: Sequence[str], dataset: Dataset) -> list[int | str]:
    """The dataset's own id for each of a detector's classes; a class that it lacks gets an id that it does not use."""
    labels = join_names(names, dataset.names).tolist()
    if dataset.names and max(labels, default=-1) < 0:
        raise no_common_class("The model", names, dataset)
    unused = max((each for each in dataset.category_ids if isinstance(each, int)), default=0) + 1
    return [dataset.category_ids[label] if label >= 0 else unused + index for index, label in enumerate(labels)]


def some(values: Iterable[object], most: int = 8) -> str:
    """The first few, for a message."""
    listed = [repr(value) for value in values]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
