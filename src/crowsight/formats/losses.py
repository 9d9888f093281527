"""Counting and naming what a format cannot hold."""

from collections.abc import Collection

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.formats.assemble import IN_FRACTIONS
from crowsight.formats.visdrone import OTHERS

_KINDS = {"crowd": "crowds", "difficult": "difficult objects", "region": "ignore regions"}


def losses(dataset: Dataset, format: str, holds: Collection[str]) -> list[str]:
    """Notes on each fact that the dataset has and that is not among those held."""
    boxes, frames = dataset.boxes, dataset.frames
    notes = []
    for kind, plural in _KINDS.items():
        if kind not in holds and (count := (boxes.ignore == Ignore[kind.upper()]).sum()):
            stand_in = next((words for other, words in _KINDS.items() if other in holds), None)
            fate = f"written as {stand_in}, and so stay ignored" if stand_in else "left out, and so become background"
            notes.append(f"{format} cannot hold {plural}: {count:,} were {fate}.")
    facts = {
        "score": ("the scores of {} boxes", (boxes.scores != 1).sum()),
        "polygon": ("the rotated outlines of {} boxes", len(boxes.columns.get("polygon", ()))),
        "occlusion": ("the occlusion of {} boxes", (boxes.columns.get("occlusion", boxes.labels[:0]) != 0).sum()),
        "truncation": ("the truncation of {} boxes", (boxes.columns.get("truncation", boxes.labels[:0]) != 0).sum()),
        "id": ("the ids and stated areas of {} boxes", len(boxes.columns.get("id", ()))),
        OTHERS: ('{} of VisDrone\'s "others"', sum(len(frame.meta.get(OTHERS, ())) for frame in frames)),
        "size": ("the sizes of {} missing images", sum(frame.width > 0 and not frame.path for frame in frames)),
    }
    keys = [frame.meta.keys() - {OTHERS, IN_FRACTIONS, *holds} for frame in frames]
    shown = ", ".join(sorted(set().union(*keys))[:4]).replace("{", "{{").replace("}", "}}")
    facts["meta"] = (f"the metadata of {{}} images ({shown})", sum(map(bool, keys)))
    lost = [words.format(f"{count:,}") for fact, (words, count) in facts.items() if count and fact not in holds]
    return notes + ([f"Left out, as {format} cannot hold them: {'; '.join(lost)}."] if lost else [])
