"""Metrics for TensorBoard."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from crowsight.core.errors import CrowsightError


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise CrowsightError("--tensorboard needs TensorBoard, which is not installed. Run: pip install tensorboard")


def log_to_tensorboard(folder: Path, row: Mapping[str, float]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder) as board:
        for name, value in row.items():
            board.add_scalar(name, value, int(row["epoch"]))
