"""Which files make up a Darknet model."""

import re
from pathlib import Path

# yolov3.weights; backbones such as darknet53.conv.74; snapshots such as custom_best.weights and custom_2000.weights.
_WEIGHTS = re.compile(r"(?P<stem>(?P<network>.*?)(_(best|last|final|ema|\d+))?)\.(weights|conv\.\d+)", re.IGNORECASE)


def is_darknet(path: Path) -> bool:
    return _WEIGHTS.fullmatch(path.name) is not None and not path.is_dir()


def find_cfg(weights: Path) -> Path | None:
    """The `.cfg` beside a weights file that bears its name."""
    name = _WEIGHTS.fullmatch(weights.name)
    stems = name.group("stem", "network") if name else (weights.stem,)
    beside = files_beside(weights, ".cfg")
    return next((cfg for stem in stems for cfg in beside if cfg.stem.lower() == stem.lower()), None)


def files_beside(path: Path, suffix: str) -> list[Path]:
    return sorted(other for other in path.parent.glob("*.*") if other.suffix.lower() == suffix and other.is_file())
