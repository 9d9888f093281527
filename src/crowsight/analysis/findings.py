"""What a check finds."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from crowsight.core.dataset import Frame

_FIXES = {
    "broken label": "Correct or remove the row.",
    "no objects": "Training needs boxes of more than a pixel, in pixel coordinates.",
    "missing image": "Put the image beside its labels, or remove it from them.",
    "unreadable image": "Replace the image, or remove it from the labels.",
    "wrong size": "Correct the labels, or restore the image that was labelled.",
    "shared between splits": "Scores would be too high. Remove one, or run `crowsight split`.",
    "inverted box": "The object can be neither learnt nor scored. Swap its corners.",
    "box outside its image": "Check the label's units and the image's size.",
}
_REMARKS = {
    "degenerate box": "Training leaves it out.",
    "box over the edge": "Training clips it.",
    "duplicate box": "Scoring counts the object twice.",
    "duplicate image": "Training sees it twice as often.",
    "copies in several splits": "Scores may be too high. `crowsight split` keeps copies together.",
    "class not in train": "A model cannot learn it.",
}


class Finding(NamedTuple):
    kind: str
    message: str
    """Starts with the file, and the row where there is one."""
    file: Path | None = None
    row: int | None = None

    @classmethod
    def of(cls, kind: str, frame: Frame, found: str, row: int | None = None) -> Self:
        """A finding about a frame, or about one row of its labels."""
        place = [frame.label_file, None if row is None else f"row {row}", frame.file_name]
        return cls(kind, f"{', '.join(str(part) for part in place if part)}: {found}", frame.label_file, row)

    @property
    def is_error(self) -> bool:
        """Whether training or its validation would go wrong."""
        return self.kind in _FIXES


def describe(findings: Iterable[Finding], most: int | None = 3) -> list[str]:
    """Lines for a user, kind by kind with errors first, naming up to `most` findings of each kind."""
    by_kind = defaultdict(list)
    for finding in findings:
        by_kind[finding.kind].append(finding)
    lines = []
    for kind, advice in (_FIXES | _REMARKS).items():
        if same := by_kind[kind]:
            lines.append(f"{'Error' if same[0].is_error else 'Warning'}: {kind} ({len(same):,}). {advice}")
            lines += [f"  {finding.message}" for finding in same[:most]]
            if most is not None and len(same) > most:
                lines.append(f"  and {len(same) - most:,} more, which `crowsight check --all` lists")
    return lines
