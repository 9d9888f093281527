"""A detector's costliest problems, in plain words."""

from typing import NamedTuple

import numpy as np

from crowsight.evaluation.account import Evaluation
from crowsight.evaluation.tide import CLS, ERROR_TYPES

SIZES = {
    "under 8 px": "under 8 px",
    "8 to 16 px": "8 to 16 px",
    "16 to 32 px": "16 to 32 px",
    "medium": "32 to 96 px",
    "large": "over 96 px",
}
"""The size bands that do not contain each other, with their sides."""

ERROR_NAMES = {
    "Cls": "Wrong class",
    "Loc": "Badly placed boxes",
    "Both": "Wrong class and place",
    "Dupe": "Duplicates",
    "Bkg": "False alarms",
    "Miss": "Missed objects",
}
_WHAT = {
    "Cls": "detections that lie on an object but name another class",
    "Loc": "detections of the right class that overlap their object by less than half",
    "Both": "detections that touch an object of another class",
    "Dupe": "second detections of an object that was already found",
    "Bkg": "detections where nothing is labelled",
    "Miss": "objects with no detection near them",
}
_ADVICE = {
    "Cls": "Check that these classes are labelled consistently, and add examples of the rarer one.",
    "Loc": "Check that the labels are tight, and train longer or at a higher resolution.",
    "Both": "Look for crowded places where neighbours blur together; a higher resolution helps.",
    "Dupe": "Suppress overlapping boxes more strictly, or predict in one pass instead of tiles.",
    "Bkg": "The most confident may be objects without labels. If they are not, train on more such background.",
    "Miss": "Add examples like them, and if they are tiny, train and predict at a higher resolution.",
}
_NOTICEABLE = 0.0005


class Problem(NamedTuple):
    title: str
    text: str


def costliest_problems(evaluation: Evaluation) -> list[Problem]:
    """Up to three types of error, by the AP50 that each costs."""
    gains = evaluation.tide
    worst = [name for name in sorted(gains, key=gains.__getitem__, reverse=True)[:3] if gains[name] >= _NOTICEABLE]
    return [
        Problem(f"{ERROR_NAMES[name]}: {gains[name]:.3f} AP50 lost.", f"{_facts(evaluation, name)} {_ADVICE[name]}")
        for name in worst
    ]


def _facts(evaluation: Evaluation, name: str) -> str:
    errors, matching = evaluation.errors, evaluation.matching
    objects, detections, names = matching.objects, matching.detections, matching.truth.names
    if name == "Miss":
        labels = objects.label[errors.is_missed]
        count = f"{len(labels):,} of {evaluation.scores.objects:,}"
    else:
        rows = errors.is_false & (errors.kind == ERROR_TYPES.index(name))
        labels, kept = detections.label[rows], (rows & evaluation.counts.is_kept).sum()
        count = f"{len(labels):,} in all, {kept:,} of them scoring {evaluation.counts.threshold:.2f} or more"
    facts = [f"These are {_WHAT[name]}: {count}."]
    if name == ERROR_TYPES[CLS] and len(labels):
        confusions, counts = np.unique([objects.label[errors.target[rows]], labels], axis=1, return_counts=True)
        true, called = confusions[:, counts.argmax()]
        facts.append(f"Most often, “{names[true]}” is called “{names[called]}” ({counts.max():,}).")
    elif len(names) > 1 and len(labels):
        counts = np.bincount(labels)
        facts.append(f"The class with the most is “{names[counts.argmax()]}” ({counts.max():,}).")
    by_size = {sides: evaluation.tide_by_size[band][name] for band, sides in SIZES.items()}
    if by_size[sides := max(by_size, key=by_size.__getitem__)] >= _NOTICEABLE:
        facts.append(f"The costliest size is {sides} ({by_size[sides]:.3f}).")
    return " ".join(facts)
